"""A kept sandbox."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from . import _commands, _options
from ._errors import SbxError
from ._options import CallOptions, Path, PolicyOptions, SandboxOptions, check_names, flags, word
from ._process import Call, Place
from .report import Changes, Report

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Page(TypedDict):
    """Some lines of a file."""

    text: str
    next_offset: int | None
    """The `offset` of the next page, if there is more."""
    masked: bool
    """Whether this is what a command would read in place of the file."""


class Written(TypedDict):
    """A file that was written."""

    path: str
    bytes: int
    notices: list[str]


class Listing(TypedDict):
    """The paths below a folder, from the root. Those of folders end in a slash."""

    entries: list[str]
    truncated: bool


class Edit(TypedDict):
    """One replacement. `old` must match exactly once."""

    old: str
    new: str


class Sandbox:
    """Runs that share temp files, a loopback and background jobs, and file tools for their root.

    The sandbox starts with the first run. It ends with `close`, or when this process dies.
    Several threads may use it at once.
    """

    def __init__(self, **options: Unpack[SandboxOptions]) -> None:
        check_names(options, SandboxOptions)
        self.id: str = options.get("session") or f"python-{uuid.uuid4().hex}"
        """The id of its session, as `sbx ps` and `sbx log` show it."""
        self._place = Place(os.getcwd())
        self._options: dict[str, Any] = {**options, "session": self.id}
        found = Call(["tool", *flags(self._options)]).make().check()
        self.root: str = os.fsdecode(bytes(found["root"]))
        """The real path of the root."""
        self._options["root"] = self.root

    def run(self, argv: Sequence[Path], **options: Unpack[CallOptions]) -> Report:
        """Runs a program, with no shell. See `sbx_sandbox.run`."""
        return self._launch(_options.program(argv), options)

    def shell(self, script: str, **options: Unpack[CallOptions]) -> Report:
        """Runs a bash script. Its folder and exported variables carry over to the next run."""
        return self._launch(_options.script(script), options)

    def agent_shell(self, command: str, *, timeout_seconds: int | None = None) -> Report:
        """Runs a model's script as the MCP tool `shell` does.

        Unlike with `shell`, the review applies, and the script may ask `on_ask` for more access.
        """
        report = self._call("shell", command=command, timeout_seconds=timeout_seconds)
        return _commands.unless_failed(report)

    def run_tests(self, args: Sequence[str] = (), *, timeout_seconds: int | None = None) -> Report:
        """Runs the configured test command, or else that of cargo, npm, pytest, go or make."""
        report = self._call("run_tests", args=args, timeout_seconds=timeout_seconds)
        return _commands.unless_failed(report)

    def read_file(self, path: Path, *, offset: int = 0, limit: int | None = None) -> Page:
        """Reads lines of a text file in the root, as a command would see it."""
        page: Page = self._use_file("read_file", path, offset=offset, limit=limit)
        return page

    def write_file(self, path: Path, content: str) -> Written:
        """Creates or replaces a file in the root, unless that is masked or protected."""
        written: Written = self._use_file("write_file", path, content=content)
        return written

    def edit_file(self, path: Path, edits: Sequence[Edit]) -> Written:
        """Makes all of the edits, or none."""
        written: Written = self._use_file("edit_file", path, edits=edits)
        return written

    def list_files(self, path: Path = ".") -> Listing:
        """Lists a folder of the root and what is below it."""
        listing: Listing = self._use_file("list_files", path)
        return listing

    def undo(self, run: str | None = None, *, force: bool = False) -> Changes:
        """Takes back a change, by default the latest, if the sandbox is `undoable`."""
        policy = {k: v for k, v in self._options.items() if k in PolicyOptions.__annotations__}
        return _commands.swap("undo", run, force, policy, Place(self._place.folder))

    def close(self) -> list[str]:
        """Kills all that runs in the sandbox, and returns notices, such as what was quarantined."""
        ended = Call(["stop", "--", self.id]).make().result if self._place.group.close() else None
        if ended and ended["failures"]:
            raise SbxError("; ".join(ended["failures"]))
        return list(ended["notices"]) if ended else []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _launch(self, command: list[str], given: Mapping[str, Any]) -> Report:
        check_names(given, CallOptions)
        own = {name: value for name, value in given.items() if value is not None}
        words = ["--keep"]
        for name, value in _options.variables(own.pop("env", {})):
            words += ["--export", name, word("env", value)]
        if "cwd" in own:
            own["cwd"] = os.path.join(self.root, word("cwd", own["cwd"]))
        return _commands.launch(words + command, self._options | own, self._place)

    def _use_file(self, tool: str, path: Path, **arguments: object) -> Any:
        result = self._call(tool, path=word("path", path), **arguments)
        if "status" in result:
            raise SbxError(result["error"], result)
        return result

    def _call(self, tool: str, **arguments: object) -> Any:
        on_ask = self._options.get("on_ask")
        words = ["tool", *["--can-ask"] * (on_ask is not None), *flags(self._options)]
        words += ["--", tool, json.dumps(arguments)]
        return Call(words, self._place, on_ask=on_ask).make().check()
