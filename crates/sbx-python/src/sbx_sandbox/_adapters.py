"""What the adapters share: whole output, and files anywhere in the sandbox."""

from __future__ import annotations

import errno
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ._options import CallOptions
from ._sandbox import Sandbox
from .report import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

MAX_OUTPUT = 10 << 20

# Opening a fifo would wait for ever.
_UNLESS_FIFO = '[ ! -p "$1" ] || { echo "$1: Invalid argument" >&2; exit 1; }; '
_READ = _UNLESS_FIFO + 'exec head -c "$2" -- "$1"'
_WRITE = _UNLESS_FIFO + 'mkdir -p -- "${1%/*}/" && exec tee -- "$1" > /dev/null'


class OutputLimit(Exception):
    """A command was killed for writing too much. It holds the start of each stream."""

    def __init__(self, limit: int, stdout: bytes, stderr: bytes) -> None:
        super().__init__(f"the command was stopped after {limit} bytes of output")
        self.stdout, self.stderr = text(stdout), text(stderr)


@dataclass
class Completed:
    """A run with all of its output."""

    report: Report
    stdout: bytes
    stderr: bytes

    @property
    def errors(self) -> str:
        """The error output, and then sbx's own lines."""
        return with_remarks(text(self.stderr), self.report)


def complete(
    sandbox: Sandbox,
    command: str | Sequence[str],
    limit: int = MAX_OUTPUT,
    **options: Unpack[CallOptions],
) -> Completed:
    """Runs a script or a program in the root, and keeps up to `limit` bytes of each stream."""
    streams = {"stdout": bytearray(), "stderr": bytearray()}

    def keep(name: Literal["stdout", "stderr"], data: bytes) -> None:
        streams[name] += data
        if len(streams[name]) > limit:
            raise OutputLimit(limit, *(bytes(it[:limit]) for it in streams.values()))

    options = {**options, "cwd": sandbox.root, "on_output": keep}
    if isinstance(command, str):
        report = sandbox.shell(command, **options)
    else:
        report = sandbox.run(command, **options)
    return Completed(report, *map(bytes, streams.values()))


def read_bytes(sandbox: Sandbox, path: str, limit: int) -> bytes:
    """Reads a file as a command does. Raises OSError, or OutputLimit past `limit` bytes."""
    argv = ["/bin/sh", "-c", _READ, "sh", os.path.join(sandbox.root, path), str(limit + 1)]
    return _checked(path, complete(sandbox, argv, limit, no_gate=True, env={"LC_ALL": "C"}))


def write_bytes(sandbox: Sandbox, path: str, data: bytes) -> None:
    """Writes a file, and the folders above it, as a command does. Raises OSError."""
    argv = ["/bin/sh", "-c", _WRITE, "sh", os.path.join(sandbox.root, path)]
    _checked(path, complete(sandbox, argv, no_gate=True, env={"LC_ALL": "C"}, stdin=data))


def _checked(path: str, done: Completed) -> bytes:
    if exit_code(done.report) == 0:
        return done.stdout
    message = text(done.stderr).strip()
    numbers = (it for it in errno.errorcode if message.endswith(f": {os.strerror(it)}"))
    number = next(numbers, None)
    if number is None:
        raise OSError(f"{path}: {done.errors.strip()}")
    if number == errno.EROFS:
        raise PermissionError(number, os.strerror(number), path)
    raise OSError(number, os.strerror(number), path)


def exit_code(report: Report) -> int:
    """The status that `sbx run` exits with."""
    fixed = {"refused": 126, "timed_out": 124, "output_limit": 125}.get(report["status"])
    if (
        fixed is None
        and report["status"] in ("exited", "error")
        and report["exit_code"] is not None
    ):
        return report["exit_code"]
    return fixed or 128 + (report["signal"] or 9)


def with_remarks(stderr: str, report: Report) -> str:
    """`stderr`, and then the lines that `sbx run` would have added to it."""
    lines = [f"sbx: {line}\n" for line in [*report["notices"], report["error"]] if line]
    return stderr + "\n" * bool(lines and stderr and not stderr.endswith("\n")) + "".join(lines)


def text(data: bytes) -> str:
    """`data` as UTF-8, with U+FFFD for what is not."""
    return data.decode(errors="replace")
