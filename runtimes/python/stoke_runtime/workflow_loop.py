"""The event loop of an async workflow. It does everything in the same order in every session.

asyncio keeps futures in sets. A set is ordered by hash, and an object's hash is normally its
address. So the futures here have their number as their hash.
"""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Iterable
from typing import Any

from .workflow_session import PendingStep


class WorkflowLoop(asyncio.SelectorEventLoop):
    """An event loop that numbers its futures, and counts the callbacks which it has been given."""

    def __init__(self) -> None:
        self.callback_count = 0
        self.allows_timers = False
        self.future_numbers = itertools.count()
        super().__init__()

    def call_soon(self, *args: Any, **kwargs: Any) -> asyncio.Handle:  # type: ignore[override]
        self.callback_count += 1
        return super().call_soon(*args, **kwargs)

    def call_at(self, *args: Any, **kwargs: Any) -> asyncio.TimerHandle:  # type: ignore[override]
        if not self.allows_timers:
            raise RuntimeError(
                "asyncio's timers are not stored, so a workflow cannot use them between steps; "
                "use step.sleep, or a step's timeout"
            )
        return super().call_at(*args, **kwargs)

    def create_task(self, work: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """Also accepts a step, which has begun already, and so serves as its own task."""
        return work if isinstance(work, StepFuture) else _NumberedTask(work, self, **kwargs)


class _NumberedTask(asyncio.Task):  # type: ignore[type-arg]
    def __init__(self, work: Any, loop: WorkflowLoop, **kwargs: Any) -> None:
        self._number = next(loop.future_numbers)
        super().__init__(work, loop=loop, **kwargs)

    def __hash__(self) -> int:
        return self._number


class StepFuture(asyncio.Future):  # type: ignore[type-arg]
    """The result of a step."""

    def __init__(self, step: PendingStep, loop: WorkflowLoop) -> None:
        self._number = next(loop.future_numbers)
        super().__init__(loop=loop)
        self.step = step
        # This is set while an attempt is in progress, and after an attempt has succeeded.
        self.is_attempted = False
        self._listener_count: int | None = None

    def __hash__(self) -> int:
        return self._number

    def __bool__(self) -> bool:
        raise TypeError(f"step {self.step.name!r} is used as a condition; is an await missing?")

    def add_done_callback(self, *args: Any, **kwargs: Any) -> None:
        self._listener_count = (self._listener_count or 0) + 1
        super().add_done_callback(*args, **kwargs)

    def remove_done_callback(self, *args: Any, **kwargs: Any) -> int:
        count = super().remove_done_callback(*args, **kwargs)
        self._listener_count = (self._listener_count or 0) - count
        return count

    def is_listening(self) -> bool:
        """Reports whether this is a wait that has neither been cancelled nor lost a race."""
        return self.step.kind == "wait" and not self.done() and self._listener_count != 0

    def set_name(self, _name: object) -> None:
        """Does nothing. asyncio.create_task calls it, because it takes the future for a task."""


def _set_of_started(awaitables: Iterable[Any] = ()) -> set[Any]:
    """Makes a set. In a workflow, it first starts each coroutine, in the order given."""
    if isinstance(asyncio._get_running_loop(), WorkflowLoop):
        return {asyncio.ensure_future(each) for each in dict.fromkeys(awaitables)}
    return set(awaitables)


# asyncio.as_completed calls set() on its coroutines, and then starts them in the set's order.
# A workflow may have imported that function already, so this replaces the set() that it calls.
asyncio.tasks.set = _set_of_started  # type: ignore[attr-defined]
