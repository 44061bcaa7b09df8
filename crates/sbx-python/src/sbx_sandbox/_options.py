"""Keyword arguments, and the flags that they become."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, TypeAlias, TypedDict

from ._callbacks import OnAsk, OnOutput
from ._flags import SHAPES, Flags

Path: TypeAlias = str | os.PathLike[str]
Input: TypeAlias = str | bytes | IO[bytes] | None


class PlaceOptions(TypedDict, total=False):
    """Each option is the flag of `sbx run` with that name. `None` leaves one out."""

    root: Path | None
    """The writable tree. By default it is the checkout around the current folder."""
    cwd: Path | None
    """Where the command starts, inside the root."""
    profile: Path | None
    """The name of a profile, or a TOML file."""


class PolicyOptions(PlaceOptions, Flags, total=False):
    """What a command may do. In `env`, `None` passes the caller's own value on."""


class SandboxOptions(PolicyOptions, total=False):
    """The options of a kept sandbox."""

    no_gate: bool
    yes: bool
    on_ask: OnAsk | None
    """Decides what would otherwise be refused for want of approval."""
    session: str | None
    max_steps: int | None
    max_seconds: float | None
    max_cost: float | str | None
    cost: float | str | None


class StreamOptions(TypedDict, total=False):
    stdin: Input
    """The input, which is empty by default. A file must have a descriptor."""
    on_output: OnOutput | None
    """Gets the output as it comes. The report's `stdout` and `stderr` are then empty."""
    explain: bool


class RunOptions(SandboxOptions, StreamOptions, total=False):
    """The options of a run in a sandbox of its own."""

    preview: bool


class CallOptions(StreamOptions, total=False):
    """The options of one run in a kept sandbox."""

    cwd: Path | None
    """From the root. By default it is where the last script ended."""
    env: Mapping[str, str] | None
    """Variables for this run alone."""
    timeout: float | str | None
    no_gate: bool


_SHAPES = {
    **SHAPES,
    **dict.fromkeys(["no_gate", "yes", "explain", "preview", "force"], "switch"),
    **dict.fromkeys(["root", "cwd", "profile", "session"], "scalar"),
    **dict.fromkeys(["max_steps", "max_seconds", "max_cost", "cost"], "scalar"),
}


def check_names(options: Mapping[str, object], kind: type) -> None:
    """Raises TypeError for an option that the TypedDict `kind` lacks."""
    known = kind.__annotations__
    for name in options.keys() - known.keys():
        close = difflib.get_close_matches(name, known, 1)
        advice = f"did you mean `{close[0]}`?" if close else f"use one of {', '.join(known)}"
        raise TypeError(f"there is no option `{name}` here; {advice}")


def flags(options: Mapping[str, object]) -> Iterator[str]:
    """The flags for `options`. Each is one word with its value, which so cannot pass for another."""
    for name, value in options.items():
        flag, shape = "--" + name.replace("_", "-"), _SHAPES.get(name)
        if value is None or shape is None:
            continue
        if shape == "switch":
            if not isinstance(value, bool):
                raise TypeError(f"`{name}` must be True or False, not {value!r}")
            yield from [flag] * value
        elif shape == "variables":
            for key, text in variables(value):
                yield f"{flag}={key}" if text is None else f"{flag}={key}={text}"
        elif shape == "list" and isinstance(value, Sequence) and not isinstance(value, str | bytes):
            yield from (f"{flag}={word(name, item)}" for item in value)
        else:
            yield f"{flag}={word(name, value)}"


def variables(env: object) -> Iterator[tuple[str, str | None]]:
    """The names and values in `env`."""
    if not isinstance(env, Mapping):
        raise TypeError("`env` must map names to values, as in {'CI': '1'}")
    for name, value in env.items():
        if not isinstance(name, str) or not name or "=" in name:
            raise ValueError(f"`env` has {name!r}, which cannot name a variable")
        yield word("env", name), None if value is None else word("env", value)


def word(name: str, value: object) -> str:
    """The value of the option `name` as an argument."""
    if isinstance(value, bool) or not isinstance(value, str | int | float | os.PathLike):
        raise TypeError(f"`{name}` takes text, a path or a number, not {type(value).__name__}")
    text = os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)
    if "\0" in text:
        raise ValueError(f"`{name}` holds a NUL character, which no argument can")
    return text


def program(argv: Sequence[Path]) -> list[str]:
    """The arguments of sbx that name a program and its arguments."""
    if isinstance(argv, str | bytes) or not isinstance(argv, Sequence):
        raise TypeError("`argv` must be a list, as in ['ls', '-l']; `shell` takes a script")
    if not argv:
        raise ValueError("`argv` is empty; name a program")
    return ["--", *(word("argv", item) for item in argv)]


def script(text: str) -> list[str]:
    """The arguments of sbx that name a script."""
    if not isinstance(text, str):
        raise TypeError("a script must be a string; `run` takes a list")
    return ["-c", word("script", text)]
