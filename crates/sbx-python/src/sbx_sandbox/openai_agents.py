"""The shell tool of the OpenAI Agents SDK. It needs the extra `openai-agents`."""

import math

from agents import ShellCallOutcome, ShellCommandOutput, ShellCommandRequest, ShellResult

from . import aio
from ._adapters import exit_code, with_remarks

__all__ = ["SbxShell"]


class SbxShell:
    """The `executor` of a `ShellTool`, which runs a model's commands in `sandbox`."""

    def __init__(self, sandbox: aio.Sandbox) -> None:
        self._sandbox = sandbox

    async def __call__(self, request: ShellCommandRequest) -> ShellResult:
        """Runs the commands in turn, and stops after one that has timed out."""
        action, outputs = request.data.action, []
        seconds = min(math.ceil(action.timeout_ms / 1000), 3600) if action.timeout_ms else None
        for command in action.commands:
            report = await self._sandbox.agent_shell(command, timeout_seconds=seconds)
            is_late = report["status"] == "timed_out"
            outcome = (
                ShellCallOutcome("timeout")
                if is_late
                else ShellCallOutcome("exit", exit_code(report))
            )
            stderr = with_remarks(report["stderr"]["text"], report)
            outputs.append(ShellCommandOutput(report["stdout"]["text"], stderr, outcome, command))
            if is_late:
                break
        return ShellResult(outputs, action.max_output_length)
