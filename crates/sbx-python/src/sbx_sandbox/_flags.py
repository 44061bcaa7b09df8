"""Generated from the option table of sbx-policy. Do not edit; run
UPDATE_DOCS=1 cargo test -p sbx-cli --test bindings
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from typing_extensions import NotRequired


class Flags(TypedDict):
    """The flags that have a profile key."""
    read: NotRequired[str | PathLike[str] | Sequence[str | PathLike[str]]]
    """Let the command read PATH."""
    write: NotRequired[str | PathLike[str] | Sequence[str | PathLike[str]]]
    """Let the command change PATH."""
    gpu: NotRequired[bool]
    """Let the command use the GPUs, through CUDA or ROCm."""
    mask: NotRequired[str | Sequence[str]]
    """Hide the content of matching files (gitignore syntax)."""
    unmask: NotRequired[str | Sequence[str]]
    """Show matching files as they are."""
    protect: NotRequired[str | Sequence[str]]
    """Make matching files read-only."""
    unprotect: NotRequired[str | Sequence[str]]
    """Let matching protected files change."""
    env: NotRequired[Mapping[str, str | None]]
    """Pass or set a variable, even a secret one."""
    net: NotRequired[Literal["off", "host"]]
    """The network [default: off]."""
    allow_host: NotRequired[str | Sequence[str]]
    """Reach a host through the proxy: example.com, *.example.com, example.com:8080, or @npm, @pypi, @crates, @go, @github."""
    ask_hosts: NotRequired[bool]
    """Ask about each host that is not allowed, at a terminal or over MCP."""
    secret: NotRequired[str | Sequence[str]]
    """Give the command a placeholder for the variable NAME, which becomes the real value in requests to HOST; or @github, @gitlab, @npm, @pypi, @crates."""
    allow_ssh: NotRequired[str | Sequence[str]]
    """Log in to one host with your SSH agent."""
    allow_signing: NotRequired[bool]
    """Let git sign commits with your SSH key."""
    allow_port: NotRequired[int | Sequence[int]]
    """Reach one TCP port of the machine's loopback."""
    publish: NotRequired[int | Sequence[int]]
    """Let programs outside reach one TCP port of the run."""
    allow_socket: NotRequired[str | PathLike[str] | Sequence[str | PathLike[str]]]
    """Reach one Unix socket outside the sandbox."""
    timeout: NotRequired[str | float]
    """The time limit: 90, 90s, 5m or none [default: the profile's]."""
    memory: NotRequired[str | float]
    """The memory of all processes together: 512M, 4G or none."""
    max_procs: NotRequired[str | float]
    """The number of processes and threads, or none."""
    backend: NotRequired[str | float]
    """auto, namespaces or broker [default: $SBX_BACKEND, else auto]."""
    undoable: NotRequired[bool]
    """Keep what a run replaces in the root, for `sbx undo`."""
    non_interactive: NotRequired[bool]
    """Behave as if there were no terminal: never prompt, keep the timeout."""
    allow_missing: NotRequired[str | Sequence[str]]
    """Run even if this machine lacks the named protection."""


SHAPES = {
    "read": "list",
    "write": "list",
    "gpu": "switch",
    "mask": "list",
    "unmask": "list",
    "protect": "list",
    "unprotect": "list",
    "env": "variables",
    "net": "scalar",
    "allow_host": "list",
    "ask_hosts": "switch",
    "secret": "list",
    "allow_ssh": "list",
    "allow_signing": "switch",
    "allow_port": "list",
    "publish": "list",
    "allow_socket": "list",
    "timeout": "scalar",
    "memory": "scalar",
    "max_procs": "scalar",
    "backend": "scalar",
    "undoable": "switch",
    "non_interactive": "switch",
    "allow_missing": "list",
}
