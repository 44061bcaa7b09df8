"""A workspace for pydantic-ai. It needs the extra `pydantic-ai`, and asyncio."""

from __future__ import annotations

import asyncio
import math
import os
import uuid
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    Workspace,
    WorkspaceCommand,
    WorkspaceError,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from ._adapters import MAX_OUTPUT, OutputLimit, complete, exit_code, text
from ._errors import SbxError
from ._options import SandboxOptions, check_names
from ._sandbox import Sandbox
from ._thread import awaitable

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["SbxWorkspace"]

_PREFIX = "pydantic-ai-"


class SbxWorkspace:
    """A `WorkspaceBackend` whose commands and file operations run in a kept sandbox.

    The environment lasts as long as the root does. A `ref` names the kept sandbox to join. It may
    come from a message history, so it has no say in the root or the policy.
    """

    def __init__(self, ref: WorkspaceRef | None = None, **options: Unpack[SandboxOptions]) -> None:
        check_names(options, SandboxOptions)
        if "cwd" in options:
            raise TypeError("commands start in the root; give `cwd` to `Workspace.run` instead")
        if "session" in options:
            raise TypeError("a workspace names its own session; pass its `ref` to join it again")
        if ref is not None and not (ref.provider == "sbx" and ref.id.startswith(_PREFIX)):
            raise ValueError(f"{ref!r} does not name a workspace of sbx")
        self._ref, self._options = ref, options
        self._sandbox: Sandbox | None = None
        self._opening = asyncio.Lock()
        self._files = Workspace(_FileCommands(self))

    @property
    def ref(self) -> WorkspaceRef | None:
        """Names the kept sandbox, from the first operation on."""
        return self._ref

    async def working_dir(self) -> str:
        """The real path of the root."""
        return (await self._open()).root

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        """Runs a command in the root. Without a timeout here or in the options, there is none."""
        return await self._run(command, shell, env, timeout)

    async def read_bytes(self, path: str) -> bytes:
        """Reads a file as a command would."""
        return await self._files.read_bytes(path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        """Writes a file as a command would."""
        await self._files.write_bytes(path, data)

    async def stat(self, path: str) -> FileEntry:
        """Describes a file or a folder."""
        return await self._files.stat(path)

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        """Lists a folder."""
        return await self._files.list_dir(path)

    async def make_dir(self, path: str) -> None:
        """Makes a folder, and those above it."""
        await self._files.make_dir(path)

    async def remove(self, path: str) -> None:
        """Removes a file, or a folder with all that is in it."""
        await self._files.remove(path)

    async def exists(self, path: str) -> bool:
        """Whether a command would find anything at `path`."""
        return await self._files.exists(path)

    async def realpath(self, path: str) -> str:
        """Resolves symlinks as a command would."""
        return await self._files.realpath(path)

    async def _run(
        self,
        command: WorkspaceCommand,
        shell: bool,
        env: Mapping[str, str] | None,
        timeout: float | None,
        no_gate: bool = False,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("give a string with shell=True, or a list without")
        if timeout is not None and not (math.isfinite(timeout) and timeout > 0):
            raise ValueError("`timeout` must be a positive number or None")
        sandbox = await self._open()
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        no_gate = no_gate or self._options.get("no_gate", False)
        limit = timeout or self._options.get("timeout") or "none"
        try:
            done = await awaitable(complete)(sandbox, argv, env=env, timeout=limit, no_gate=no_gate)
        except OutputLimit as it:
            raise WorkspaceOutputLimitError(
                str(it), limit=MAX_OUTPUT, stdout=it.stdout, stderr=it.stderr
            ) from None
        except SbxError as error:
            raise WorkspaceError(str(error)) from error
        finally:
            _check_root(sandbox.root)
        stdout, stderr = text(done.stdout), done.errors
        if done.report["status"] == "timed_out":
            raise WorkspaceTimeoutError(done.report["error"] or "", stdout=stdout, stderr=stderr)
        return CommandResult(exit_code=exit_code(done.report), stdout=stdout, stderr=stderr)

    async def close(self) -> None:
        """Ends the kept sandbox, with its background jobs and temp files. The root stays."""
        if self._sandbox:
            await awaitable(self._sandbox.close)()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _open(self) -> Sandbox:
        async with self._opening:
            if self._sandbox is None:
                _check_root(self._options.get("root") or ".")
                self._ref = self._ref or WorkspaceRef(provider="sbx", id=_PREFIX + uuid.uuid4().hex)
                options: SandboxOptions = {**self._options, "session": self._ref.id}
                self._sandbox = await awaitable(Sandbox)(**options)
        _check_root(self._sandbox.root)
        return self._sandbox


class _FileCommands:
    """Runs the scripts from which pydantic-ai derives file operations.

    They are confined like any other. The gate is for what a model writes, and does not read them.
    """

    ref = None

    def __init__(self, workspace: SbxWorkspace) -> None:
        self._workspace = workspace

    async def working_dir(self) -> str:
        return await self._workspace.working_dir()

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        return await self._workspace._run(command, shell, env, timeout, no_gate=True)


def _check_root(root: str | os.PathLike[str]) -> None:
    if not os.path.isdir(root):
        raise WorkspaceUnavailableError(f"the root {os.fspath(root)} is gone")
