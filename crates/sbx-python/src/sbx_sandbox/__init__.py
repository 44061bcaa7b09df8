"""Run untrusted commands inside a Linux kernel sandbox.

>>> report = sbx_sandbox.run(["pytest", "-q"], root="/src/app")
>>> report["exit_code"], report["stdout"]["text"]

`sbx_sandbox.aio` has the same functions for asyncio.
"""

from ._binary import find_binary
from ._callbacks import Answer, OnAsk, OnOutput, Question
from ._commands import apply, check, discard, run, shell, undo
from ._errors import SbxError
from ._options import CallOptions, PlaceOptions, PolicyOptions, RunOptions, SandboxOptions
from ._sandbox import Edit, Listing, Page, Sandbox, Written
from .report import Changes, Denial, Report, Stream, Verdict

__all__ = [
    "Answer",
    "CallOptions",
    "Changes",
    "Denial",
    "Edit",
    "Listing",
    "OnAsk",
    "OnOutput",
    "Page",
    "PlaceOptions",
    "PolicyOptions",
    "Question",
    "Report",
    "RunOptions",
    "Sandbox",
    "SandboxOptions",
    "SbxError",
    "Stream",
    "Verdict",
    "Written",
    "apply",
    "check",
    "discard",
    "find_binary",
    "run",
    "shell",
    "undo",
]
