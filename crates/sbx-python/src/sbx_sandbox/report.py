"""Generated from docs/report.schema.json. Do not edit; run
UPDATE_DOCS=1 cargo test -p sbx-cli --test bindings
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from typing_extensions import NotRequired


class Changed(TypedDict):
    change: Literal["added", "modified", "deleted"]
    path: str


class Changes(TypedDict):
    """What it changed in the root, if it was a preview or undoable."""
    applied: bool
    """If not, it is staged."""
    count: int
    files: list[Changed]
    """The first hundred."""
    id: str
    """What `sbx diff`, `apply` and `undo` know it by."""


class Denial(TypedDict):
    detail: NotRequired[str]
    """What else there is to know or to do, if anything."""
    fix: str
    """The flag that would allow it; empty if none would."""
    kind: str
    """The kind of access, such as `write`."""
    target: str


class Verdict(TypedDict):
    """The verdict on the command's text."""
    decision: Literal["allow", "warn", "ask", "deny"]
    reason: str
    rules: list[str]
    """The ids of the rules that fired, strictest first."""


class SandboxReport(TypedDict):
    """What confined it. Paths inside the root are relative to it."""
    backend: Literal["namespaces", "broker"] | None
    """Null if no sandbox was built."""
    dropped_env: list[str]
    """The caller's variables that the command did not get."""
    enforced: list[str]
    """The protections that held."""
    landlock_abi: int
    """The kernel's Landlock ABI, or 0."""
    limits: Literal["cgroup", "supervised"] | None
    """What enforced --memory and --max-procs, if either was given."""
    masked: list[str]
    """The files that did not read as they are."""
    missing: list[str]
    """The protections that the host lacks and the caller waived."""
    quarantined: list[str]
    """The files that were moved out of force."""


class SecretUse(TypedDict):
    host: str
    """`HOST:PORT`, or `git` for the signatures of commits and tags."""
    name: str
    """The secret's name, or `ssh-agent` for a key of the user's agent."""
    requests: int


class Stream(TypedDict):
    """Empty unless it was captured."""
    bytes: int
    """Its whole length."""
    path: str | None
    """The file that holds all of a truncated stream, for a day."""
    text: str
    """All of it, or if `truncated` its head and tail. Bytes that are not UTF-8 read as U+FFFD."""
    truncated: bool
    """Whether it reached 8 KiB."""


class Usage(TypedDict):
    cpu_ms: int
    """User and system time of all its processes."""
    max_rss_kb: int
    """The peak resident size of its largest process."""


class Report(TypedDict):
    """What became of a run: the output of `sbx run --json`, and the structured result of the MCP tools `shell` and `run_tests`. Fields may be added within a version."""
    changes: NotRequired[Changes | None]
    """What it changed in the root, if it was a preview or undoable."""
    denials: list[Denial]
    """What it was denied, as far as sbx can tell."""
    duration_ms: int
    """From its start until no process was left."""
    error: str | None
    """What went wrong, unless the status is `exited` or `signaled`."""
    exit_code: int | None
    """The command's own, if it exited; 126 or 127 if it could not be executed."""
    gate: Verdict
    """The verdict on the command's text."""
    id: str
    """Names the run. Ids sort by time."""
    notices: list[str]
    """What else the user should know, one line each."""
    sandbox: SandboxReport
    """What confined it. Paths inside the root are relative to it."""
    secrets: NotRequired[list[SecretUse]]
    """The secrets that were sent for it. No value is ever recorded."""
    signal: int | None
    """The signal that killed the command, if one did."""
    status: Literal["exited", "signaled", "timed_out", "cancelled", "memory_limit", "process_limit", "output_limit", "refused", "error"]
    """How it ended."""
    stderr: Stream
    stdout: Stream
    usage: Usage
    version: Literal[1]
