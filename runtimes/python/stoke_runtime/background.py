"""Tracks the work that outlasts its response, so that the instance is not stopped during it."""

from __future__ import annotations

import contextvars
import inspect
import sys
import threading
import traceback
from collections.abc import Awaitable
from concurrent.futures import Future
from typing import Any, Callable

from . import event_loop

_changed = threading.Condition()
_pending = 0


def _print_traceback(error: BaseException) -> None:
    traceback.print_exception(type(error), error, error.__traceback__)


# The runtime replaces this with a function that shows the author's file names.
log_error: Callable[[BaseException], object] = _print_traceback


def wait_until(work: Awaitable[Any] | Future[Any] | threading.Thread | Callable[[], Any]) -> None:
    """Keeps the instance until some work has ended. If the work raises, the error is logged.

    A coroutine runs on the event loop, and a function with no arguments runs in a new thread.
    A task, a future or a started thread is only waited for.
    """
    if inspect.iscoroutinefunction(work):
        work = work()
    future: Any
    if isinstance(work, Future):
        future = work
    elif inspect.isawaitable(work):
        future = event_loop.schedule(work)
    elif isinstance(work, threading.Thread):
        future = _run_in_thread(work.join)
    elif callable(work):
        future = _run_in_thread(work)
    else:
        raise TypeError(
            "wait_until takes a function, a coroutine, a future or a thread, "
            f"and got {type(work).__name__}"
        )
    _add_pending(1)
    future.add_done_callback(_on_done)


def _run_in_thread(function: Callable[[], Any]) -> Future[Any]:
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    # The thread's context keeps the request's ID on the lines that the work prints.
    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=False).start()
    return future


def _add_pending(count: int) -> None:
    global _pending
    with _changed:
        _pending += count
        _changed.notify_all()


def _on_done(future: Any) -> None:
    try:
        if not future.cancelled() and (error := future.exception()):
            print("Work that was passed to wait_until failed:", file=sys.stderr)
            log_error(error)
    finally:
        _add_pending(-1)


def wait() -> None:
    """Waits until no work is left, including any work that is added meanwhile."""
    with _changed:
        _changed.wait_for(lambda: _pending == 0)


def finish() -> None:
    """Logs any unfinished work, which the grace period may cut short, and then waits for it."""
    if _pending:
        print(
            f"The instance is stopping with unfinished work from wait_until ({_pending} left). "
            "That work is lost unless it ends within the grace period.",
            file=sys.stderr,
        )
    wait()
