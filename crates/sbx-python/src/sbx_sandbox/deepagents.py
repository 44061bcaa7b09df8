"""A backend for LangChain's deepagents. It needs the extra `deepagents`."""

import logging

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from ._adapters import OutputLimit, complete, exit_code, read_bytes, text, write_bytes
from ._sandbox import Sandbox
from ._thread import awaitable

__all__ = ["SbxBackend"]

_MAX_FILE = 256 << 20
_ERRORS: dict[type[Exception], str] = {
    FileNotFoundError: "file_not_found",
    PermissionError: "permission_denied",
    IsADirectoryError: "is_directory",
    NotADirectoryError: "invalid_path",
}


class SbxBackend(BaseSandbox):
    """Runs an agent's commands and file tools in `sandbox`. Each command starts in the root."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    @property
    def id(self) -> str:
        """The id of the sandbox."""
        return self._sandbox.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Runs a script. A timeout of 0 is none, and `None` is the sandbox's."""
        try:
            done = complete(self._sandbox, command, timeout="none" if timeout == 0 else timeout)
        except OutputLimit as stopped:
            return ExecuteResponse(f"{stopped.stdout}{stopped.stderr}\nsbx: {stopped}", 125, True)
        code = exit_code(done.report)
        if code:
            return ExecuteResponse(text(done.stdout) + done.errors, code)
        # `BaseSandbox` reads the whole output of its own scripts as JSON.
        for notice in done.report["notices"]:
            logging.getLogger(__name__).warning("sbx: %s", notice)
        return ExecuteResponse(text(done.stdout) + text(done.stderr), code)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Like `execute`. Cancelling it kills the command."""
        return await awaitable(self.execute)(command, timeout=timeout)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        """Writes files by their absolute paths in the sandbox."""
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        """Reads files by their absolute paths in the sandbox."""
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        try:
            write_bytes(self._sandbox, _absolute(path), content)
        except OSError as error:
            return FileUploadResponse(path, _ERRORS.get(type(error), str(error)))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        try:
            return FileDownloadResponse(path, read_bytes(self._sandbox, _absolute(path), _MAX_FILE))
        except (OSError, OutputLimit) as error:
            return FileDownloadResponse(path, error=_ERRORS.get(type(error), str(error)))


def _absolute(path: str) -> str:
    if not path.startswith("/") or "\0" in path:
        raise NotADirectoryError(path)
    return path
