"""The library for asyncio.

Callbacks run on the event loop, and may be coroutines. Cancelling a call kills its run.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _commands, _sandbox
from ._options import SandboxOptions
from ._thread import awaitable

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["Sandbox", "apply", "check", "discard", "run", "shell", "undo"]

run = awaitable(_commands.run)
shell = awaitable(_commands.shell)
check = awaitable(_commands.check)
undo = awaitable(_commands.undo)
apply = awaitable(_commands.apply)
discard = awaitable(_commands.discard)


class Sandbox:
    """`sbx_sandbox.Sandbox` with methods to await. Making one blocks while the policy is read."""

    def __init__(self, **options: Unpack[SandboxOptions]) -> None:
        blocking = _sandbox.Sandbox(**options)
        self.id, self.root = blocking.id, blocking.root
        self.run = awaitable(blocking.run)
        self.shell = awaitable(blocking.shell)
        self.agent_shell = awaitable(blocking.agent_shell)
        self.run_tests = awaitable(blocking.run_tests)
        self.read_file = awaitable(blocking.read_file)
        self.write_file = awaitable(blocking.write_file)
        self.edit_file = awaitable(blocking.edit_file)
        self.list_files = awaitable(blocking.list_files)
        self.undo = awaitable(blocking.undo)
        self.close = awaitable(blocking.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
