"""The sandbox environment `sbx` for Inspect. It needs the extra `inspect`.

`Task(sandbox="sbx")` gives each sample an empty root, and `sandbox=("sbx", "FILE")` a profile too.
"""

from __future__ import annotations

import contextlib
import os
import pwd
import tempfile
from typing import TYPE_CHECKING, Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from inspect_ai.util import concurrency as throttle

from ._adapters import OutputLimit, complete, exit_code, read_bytes, text, write_bytes
from ._errors import SbxError
from ._options import SandboxOptions
from ._sandbox import Sandbox
from ._thread import awaitable

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["SbxEnvironment"]

_IN_FOLDER = 'cd -- "$1" && shift && exec "$@"'


@sandboxenv(name="sbx")
class SbxEnvironment(SandboxEnvironment):
    """A kept sandbox.

    Without a `root` it has a temp folder, which `close` removes. There is no work of the user's to
    lose there, so the gate is off, and does not change what an evaluation measures.
    """

    def __init__(self, **options: Unpack[SandboxOptions]) -> None:
        super().__init__()
        if "cwd" in options:
            raise TypeError("commands start in the root; give `cwd` to `exec` instead")
        with contextlib.ExitStack() as resources:
            if options.get("root") is None:
                folder = tempfile.TemporaryDirectory(prefix="inspect-", ignore_cleanup_errors=True)
                options["root"] = resources.enter_context(folder)
                options.setdefault("no_gate", True)
            self._sandbox = resources.enter_context(Sandbox(**options))
            self._resources = resources.pop_all()
        self._timeout = options.get("timeout") or "none"

    async def close(self) -> None:
        """Ends the sandbox."""
        await awaitable(self._resources.close)()

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        """Makes the sandbox of one sample. `config` is a profile's name or file."""
        if not (config is None or isinstance(config, str)):
            raise TypeError("the config of the sandbox `sbx` is the name or the file of a profile")
        return {"default": await awaitable(cls)(profile=config)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        """Ends the sandboxes of one sample."""
        for environment in environments.values():
            await environment.as_type(SbxEnvironment).close()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        """Runs a program. `cwd` may be any folder that the sandbox shows."""
        _check_user(user)
        argv = cmd if cwd is None else ["/bin/sh", "-c", _IN_FOLDER, "sh", cwd, *cmd]
        turn = (
            throttle("sbx", 2 * (os.cpu_count() or 1)) if concurrency else contextlib.nullcontext()
        )
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        try:
            async with turn:
                done = await awaitable(complete)(
                    self._sandbox,
                    argv,
                    limit,
                    stdin=input,
                    env=env,
                    timeout=timeout or self._timeout,
                )
        except OutputLimit as it:
            shown = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
            raise OutputLimitExceededError(shown, it.stdout + it.stderr) from None
        except SbxError as error:
            raise SandboxUnavailableError(str(error)) from error
        status, code, stdout = done.report["status"], exit_code(done.report), text(done.stdout)
        if status == "timed_out":
            raise SandboxTimeoutError(done.report["error"] or "", stdout, reason="command")
        if (status, code) == ("error", 126):
            raise PermissionError(done.report["error"])
        return ExecResult(code == 0, code, stdout, done.errors)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        """Writes a file as a command would."""
        _check_user(user)
        data = contents.encode() if isinstance(contents, str) else contents
        await awaitable(write_bytes)(self._sandbox, file, data)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        """Reads a file as a command would."""
        _check_user(user)
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        try:
            data = await awaitable(read_bytes)(self._sandbox, file, limit)
        except OutputLimit:
            shown = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR
            raise OutputLimitExceededError(shown, None) from None
        return data.decode() if text else data


def _check_user(user: str | None) -> None:
    with contextlib.suppress(KeyError):
        if user in (None, str(os.geteuid())) or user == pwd.getpwuid(os.geteuid()).pw_name:
            return
    raise SandboxUserUnsupportedError(f"sbx gives no new privileges, so it cannot act as {user!r}")
