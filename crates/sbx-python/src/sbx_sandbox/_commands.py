"""The commands of sbx that need no kept sandbox."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _options
from ._errors import SbxError
from ._options import Path, PlaceOptions, PolicyOptions, RunOptions, check_names, flags, word
from ._process import Call, Place
from .report import Changes, Report, Verdict

if TYPE_CHECKING:
    from typing_extensions import Unpack


def run(argv: Sequence[Path], **options: Unpack[RunOptions]) -> Report:
    """Runs a program, with no shell, in a sandbox of its own.

    Any ending of the command is a report, also a refusal, a timeout and a missing program.
    Raises `SbxError` if sbx could not do its job, as for a bad value of an option.
    """
    check_names(options, RunOptions)
    return launch(_options.program(argv), options)


def shell(script: str, **options: Unpack[RunOptions]) -> Report:
    """Like `run`, for a bash script."""
    check_names(options, RunOptions)
    return launch(_options.script(script), options)


def check(command: str | Sequence[Path], **options: Unpack[PlaceOptions]) -> Verdict:
    """The gate's verdict on a script, or on a program and its arguments. Nothing is executed."""
    check_names(options, PlaceOptions)
    words = _options.script(command) if isinstance(command, str) else _options.program(command)
    verdict: Verdict = Call(["check", "--json", *flags(options), *words]).make().check()
    return verdict


def undo(
    run: str | None = None, *, force: bool = False, **options: Unpack[PolicyOptions]
) -> Changes:
    """Takes back the changes of an `undoable` run, by default the root's latest."""
    check_names(options, PolicyOptions)
    return swap("undo", run, force, options)


def apply(
    run: str | None = None, *, force: bool = False, **options: Unpack[PolicyOptions]
) -> Changes:
    """Makes the changes of a `preview` real, by default the root's latest."""
    check_names(options, PolicyOptions)
    return swap("apply", run, force, options)


def discard(run: str | None = None, **options: Unpack[PolicyOptions]) -> None:
    """Drops the changes of a `preview`, by default the root's latest."""
    check_names(options, PolicyOptions)
    reply = Call(["discard", *flags(options), *_named(run)]).make()
    if reply.status:
        raise reply.error()


def launch(command: list[str], options: Mapping[str, Any], place: Place | None = None) -> Report:
    """Calls `sbx run`, whose arguments end with `command`."""
    stdin, on_output, on_ask = map(options.get, ["stdin", "on_output", "on_ask"])
    modes = ["--json"] * (on_output is None) + ["--can-ask"] * (on_ask is not None)
    reply = Call(
        ["run", *modes, *flags(options), *command], place or Place(), stdin, on_output, on_ask
    ).make()
    if reply.result is None:
        raise reply.error()
    return unless_failed(reply.result)


def unless_failed(report: Report) -> Report:
    """Returns `report`, unless it says that sbx could not do its job."""
    if report["status"] == "error" and report["exit_code"] is None:
        raise SbxError(report["error"] or "sbx has failed", report)
    return report


def swap(
    action: str,
    run: str | None,
    force: bool,
    options: Mapping[str, object],
    place: Place | None = None,
) -> Changes:
    """Calls `sbx undo` or `sbx apply`."""
    words = [action, "--json", *flags({**options, "force": force}), *_named(run)]
    changes: Changes = Call(words, place or Place()).make().check()
    return changes


def _named(run: str | None) -> list[str]:
    return [] if run is None else ["--", word("run", run)]
