"""One call of the program. `crates/sbx-cli/src/caller.rs` describes what passes between the two."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import selectors
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ._binary import find_binary
from ._callbacks import CONTEXT, Context, OnAsk, OnOutput
from ._errors import SbxError
from ._options import Input

_CHUNK = 1 << 16


@dataclass
class Reply:
    """What sbx has said."""

    result: Any = None
    lines: list[str] = field(default_factory=list)
    status: int = 0

    def check(self) -> Any:
        """The result, unless sbx has failed."""
        if self.result is None or self.status == 125:
            raise self.error()
        return self.result

    def error(self) -> SbxError:
        """The failure, in sbx's words."""
        return SbxError("; ".join(self.lines) or f"sbx ended with status {self.status}")


class Group:
    """The calls of one sandbox, which end with it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kills: set[Callable[[], None]] | None = set()

    @contextlib.contextmanager
    def member(self, kill: Callable[[], None]) -> Iterator[None]:
        """Lets `close` call `kill`. Raises SbxError if the group is closed, or closes meanwhile."""
        with self._lock:
            kills = self._open()
            kills.add(kill)
        try:
            yield
        finally:
            kills.discard(kill)
        self._open()

    def close(self) -> bool:
        """Kills every call, and returns whether the group was open."""
        with self._lock:
            kills, self._kills = self._kills, None
        for kill in list(kills or []):
            kill()
        return kills is not None

    def _open(self) -> set[Callable[[], None]]:
        if self._kills is None:
            raise SbxError("this sandbox has been closed; make another")
        return self._kills


@dataclass
class Place:
    """Where a process starts, and whose it is."""

    folder: str | None = None
    group: Group = field(default_factory=Group)


@dataclass
class Call:
    """The arguments, the streams and the callbacks of one process."""

    words: Sequence[str]
    place: Place = field(default_factory=Place)
    stdin: Input = None
    on_output: OnOutput | None = None
    on_ask: OnAsk | None = None

    def make(self) -> Reply:
        """Waits for the process. An exception, such as KeyboardInterrupt, kills its run first."""
        for name, callback in [("on_ask", self.on_ask), ("on_output", self.on_output)]:
            if callback is not None and not callable(callback):
                raise TypeError(f"`{name}` must be a function")
        data = self.stdin.encode() if isinstance(self.stdin, str) else self.stdin
        if not (data is None or isinstance(data, bytes) or hasattr(data, "fileno")):
            raise TypeError("`stdin` must be text, bytes or an open file")
        source = subprocess.PIPE if isinstance(data, bytes) else data or subprocess.DEVNULL
        arguments = b"".join(os.fsencode(word) + b"\0" for word in self.words)
        ours, theirs = socket.socketpair()
        with ours:
            ours.setblocking(True)
            theirs.setblocking(True)
            with theirs:
                process = self._start(theirs.fileno(), source)
            # Leaving this closes the pipes, and then waits.
            with process:
                exchange = _Exchange(self, process, ours)
                try:
                    with self.place.group.member(exchange.kill):
                        exchange.run(arguments, data if isinstance(data, bytes) else b"")
                finally:
                    exchange.close()
        exchange.reply.status = process.returncode
        return exchange.reply

    def _start(self, control: int, stdin: Any) -> subprocess.Popen[bytes]:
        binary = find_binary()
        try:
            return subprocess.Popen(
                [binary, "--caller", str(control)],
                bufsize=0,
                stdin=stdin,
                stdout=subprocess.PIPE if self.on_output else subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd=self.place.folder,
                pass_fds=[control],
                # The command must not get the caller's terminal.
                start_new_session=True,
            )
        except OSError as cause:
            raise SbxError(f"cannot start {binary}: {cause}") from cause


class _Exchange:
    """Serves the socket and the pipes of a process, on one thread."""

    def __init__(self, call: Call, process: subprocess.Popen[bytes], control: socket.socket):
        self.reply = Reply()
        self._call, self._process, self._control = call, process, control
        self._context = CONTEXT.get(Context())
        self._selector = selectors.PollSelector()
        self._received = b""
        self._closing = threading.Lock()

    def run(self, arguments: bytes, data: bytes) -> None:
        self._send(b"%d\n%b" % (len(arguments), arguments))
        self._context.on_cancel(self._cancel)
        self._selector.register(self._control, selectors.EVENT_READ, self._receive)
        outputs = [
            self._watch(pipe.fileno(), selectors.EVENT_READ, functools.partial(self._read, name))
            for name, pipe in zip(_STREAMS, [self._process.stdout, self._process.stderr])
            if pipe
        ]
        if self._process.stdin:
            self._unwritten = memoryview(data)
            self._watch(self._process.stdin.fileno(), selectors.EVENT_WRITE, self._write)
        while self.reply.result is None and self._control in self._selector.get_map():
            for key, _ in self._selector.select():
                key.data()
        # All output comes before the result. The end of a pipe may not, if the caller has forked.
        for read in outputs:
            while read():
                pass

    def kill(self) -> None:
        self._cancel()
        self._process.wait()

    def close(self) -> None:
        self._cancel()
        with self._closing:
            self._control.close()

    def _cancel(self) -> None:
        with self._closing, contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)

    def _watch(self, pipe: int, event: int, handle: Callable[[int], bool]) -> Callable[[], bool]:
        os.set_blocking(pipe, False)
        handler = functools.partial(handle, pipe)
        self._selector.register(pipe, event, handler)
        return handler

    def _send(self, message: bytes) -> None:
        # If sbx has ended, its lines say why.
        with contextlib.suppress(ConnectionError):
            self._control.sendall(message, socket.MSG_NOSIGNAL)

    def _receive(self) -> None:
        chunk = b""
        with contextlib.suppress(ConnectionError):
            chunk = self._control.recv(_CHUNK)
        if not chunk:
            self._selector.unregister(self._control)
        *messages, self._received = (self._received + chunk).split(b"\n")
        for message in map(json.loads, messages):
            if "result" in message:
                self.reply.result = message["result"]
            elif "line" in message:
                self.reply.lines.append(message["line"])
            else:
                ask = self._call.on_ask
                answer = ask and self._context.invoke(ask, message["question"])
                yes = b"always\n" if answer == "always" else b"once\n"
                self._send(yes if answer is True or answer == "always" else b"no\n")

    def _read(self, name: Literal["stdout", "stderr"], pipe: int) -> bool:
        try:
            chunk = os.read(pipe, _CHUNK)
        except BlockingIOError:
            return False
        if not chunk:
            with contextlib.suppress(KeyError):
                self._selector.unregister(pipe)
        elif self._call.on_output:
            self._context.invoke(self._call.on_output, name, chunk)
        else:
            self.reply.lines.append(chunk.decode(errors="replace").strip())
        return bool(chunk)

    def _write(self, pipe: int) -> bool:
        try:
            self._unwritten = self._unwritten[os.write(pipe, self._unwritten[:_CHUNK]) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unwritten = memoryview(b"")
        if not self._unwritten and self._process.stdin:
            self._selector.unregister(pipe)
            self._process.stdin.close()
        return bool(self._unwritten)


_STREAMS: tuple[Literal["stdout", "stderr"], ...] = ("stdout", "stderr")
