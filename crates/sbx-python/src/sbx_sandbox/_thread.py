"""Making a blocking call awaitable."""

import asyncio
import concurrent.futures
import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from ._callbacks import CONTEXT, Context

P = ParamSpec("P")
T = TypeVar("T")


def awaitable(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """`function` on a thread of its own, since a pool would bound how many commands run at once.

    Cancelling kills the run, and returns when no process of it is left.
    """

    @functools.wraps(function)
    async def call(*arguments: P.args, **options: P.kwargs) -> T:
        context = _LoopContext()
        outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

        def work() -> None:
            CONTEXT.set(context)
            try:
                outcome.set_result(function(*arguments, **options))
            except BaseException as error:  # noqa: BLE001 - it is raised on the loop
                outcome.set_exception(error)

        done = asyncio.wrap_future(outcome)
        threading.Thread(target=work, name="sbx", daemon=True).start()
        try:
            return await asyncio.shield(done)
        except asyncio.CancelledError:
            context.cancel()
            while not done.done():
                with contextlib.suppress(Exception, asyncio.CancelledError):
                    await asyncio.shield(done)
            raise

    return call


class _LoopContext(Context):
    """Runs callbacks on the event loop, while the call's thread waits."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._cancelled: concurrent.futures.Future[None] = concurrent.futures.Future()

    def cancel(self) -> None:
        self._cancelled.set_result(None)

    def on_cancel(self, cancel: Callable[[], None]) -> None:
        self._cancelled.add_done_callback(lambda _: cancel())

    def invoke(self, callback: Callable[..., object], *arguments: object) -> object:
        async def call() -> object:
            result = callback(*arguments)
            return await result if inspect.isawaitable(result) else result

        if self._cancelled.done():
            return None
        answer = asyncio.run_coroutine_threadsafe(call(), self._loop)
        either: list[concurrent.futures.Future[Any]] = [answer, self._cancelled]
        concurrent.futures.wait(either, return_when=concurrent.futures.FIRST_COMPLETED)
        return None if answer.cancel() else answer.result()
