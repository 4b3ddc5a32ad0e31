"""The one event loop on which a function is imported and all of its coroutines run.

The loop runs in a background thread, which starts when the first coroutine needs it.
This module imports asyncio only then, because asyncio is slow to import.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Awaitable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio

_T = TypeVar("_T")

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_is_started = False
# An event loop holds only weak references to its tasks.
_tasks: set[Any] = set()


@contextlib.contextmanager
def running_during_import() -> Iterator[None]:
    """Makes the loop count as running while a module is imported, as it does under uvicorn.

    The module can then create clients and tasks that belong to the loop. It can also still call
    asyncio.run(), which a loop that really ran would refuse.
    """
    global _loop
    import asyncio

    loop = _loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    find_running_loop = asyncio.events._get_running_loop

    def find_unless_idle() -> Any:
        running = find_running_loop()
        return None if running is loop and not loop.is_running() else running

    # asyncio.run() checks through this attribute. asyncio.get_running_loop() does not.
    asyncio.events._get_running_loop = find_unless_idle
    asyncio._set_running_loop(loop)
    try:
        yield
    finally:
        asyncio._set_running_loop(None)
        asyncio.events._get_running_loop = find_running_loop


def started() -> asyncio.AbstractEventLoop:
    """Returns the loop, and starts its thread if that has not been done."""
    global _loop, _is_started
    import asyncio

    with _lock:
        if _loop is None or _loop.is_closed():
            # Before Python 3.10, a lock or a queue that was created at import time is bound to the
            # main thread's event loop.
            is_bound = (
                sys.version_info < (3, 10) and threading.current_thread().name == "MainThread"
            )
            _loop = asyncio.get_event_loop() if is_bound else asyncio.new_event_loop()
        if not _is_started:
            _is_started = True
            threading.Thread(target=_run_forever, args=(_loop,), daemon=True).start()
        return _loop


def _run_forever(loop: asyncio.AbstractEventLoop) -> None:
    import asyncio

    asyncio.set_event_loop(loop)
    while True:
        # If one of the application's tasks calls sys.exit(), the loop is restarted.
        with contextlib.suppress(SystemExit):
            loop.run_forever()


def schedule(work: Awaitable[Any]) -> Any:
    """Starts some work, from any thread, and returns its future."""
    import asyncio

    async def wait_for_work() -> Any:
        return await work

    future: Any
    try:
        future = asyncio.get_running_loop().create_task(wait_for_work())
    except RuntimeError:  # this thread has no loop
        future = asyncio.run_coroutine_threadsafe(wait_for_work(), started())
    _tasks.add(future)
    future.add_done_callback(_tasks.discard)
    return future


def run(work: Awaitable[_T]) -> _T:
    """Runs some work on the loop, and waits for its result. It must not be called on the loop."""
    result: _T = schedule(work).result()
    return result
