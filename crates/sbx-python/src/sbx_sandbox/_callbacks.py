"""The caller's functions, and the context that they are called in."""

from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from typing import Literal, TypeAlias, TypedDict


class Question(TypedDict):
    """What needs approval. A model may have written the text, so show it as text."""

    kind: Literal["command", "host"]
    subject: str
    """The command, the path of a file tool, or the host."""
    reason: str
    rules: list[str]
    """The ids of the gate's rules that fired."""


Answer: TypeAlias = bool | Literal["always"]
"""Only `True` and `"always"` approve. The latter also allows a host for later runs in the root."""

OnAsk: TypeAlias = Callable[[Question], Answer | Awaitable[Answer]]
OnOutput: TypeAlias = Callable[[Literal["stdout", "stderr"], bytes], object]


class Context:
    """How a blocking call is made. `aio` has another."""

    def invoke(self, callback: Callable[..., object], *arguments: object) -> object:
        """Calls one of the caller's functions."""
        result = callback(*arguments)
        if isinstance(result, Coroutine):
            result.close()
            raise TypeError("an async callback needs the functions of sbx_sandbox.aio")
        return result

    def on_cancel(self, cancel: Callable[[], None]) -> None:
        """Notes how to cancel the call. Here only an exception does that."""


CONTEXT: ContextVar[Context] = ContextVar("sbx_sandbox")
