"""Executes a workflow that is an async function.

Each session has an event loop of its own, on which nothing but the workflow runs. The session gives
the workflow one result at a time, and only once that loop has nothing left to do. The same results
in the same order therefore lead to the same steps. The steps' functions run in other threads.
"""

from __future__ import annotations

import asyncio
import collections
import concurrent.futures
import contextlib
import threading
from typing import Any, Callable

from stoke._workflow import Message, Step

from . import background
from .workflow_loop import StepFuture, WorkflowLoop
from .workflow_session import Session, error_of_step

# How long the workflow's tasks may take to unwind after the session has ended.
_UNWIND_SECONDS = 1


class AsyncSession(Session):
    def execute(self, workflow: Callable[..., Any]) -> None:
        self._loop = WorkflowLoop()
        self._closed: asyncio.Future[None] = self._loop.create_future()
        self._pending: dict[int, StepFuture] = {}
        self._attempts: set[concurrent.futures.Future[None]] = set()
        self._inbox: collections.deque[Message] = collections.deque()
        self._is_settling = False
        self._has_workflow_ended = False

        reader = threading.Thread(target=self._read_messages, daemon=True)
        reader.start()
        self._workflow_task = self._loop.create_task(self._execute_workflow(workflow))
        try:
            self._loop.run_until_complete(self._closed)
            self._unwind()
        finally:
            reader.join()
            self._loop.close()

    def _unwind(self) -> None:
        for attempt in self._attempts:
            background.wait_until(attempt)
        tasks = asyncio.all_tasks(self._loop)
        for task in tasks:
            task.cancel()
        if tasks:
            self._loop.allows_timers = True
            self._loop.run_until_complete(asyncio.wait(tasks, timeout=_UNWIND_SECONDS))

    async def _execute_workflow(self, workflow: Callable[..., Any]) -> None:
        try:
            output = await workflow(Step(self, self.start["run"]["id"]), self.start.get("input"))
            ending = self.ending_of(output)
        except BaseException as error:
            if self._closed.done():
                return
            ending = {"type": "end", "error": self.record_of(error)}
        self._has_workflow_ended = True
        if not self._closed.done():
            self.send(ending)

    def begin(self, description: Message, work: Callable[..., Any] | None = None) -> Any:
        if self._closed.done():
            raise asyncio.CancelledError
        if self._has_workflow_ended:
            return self._loop.create_future()
        step, is_started = self.announce(description, work)
        future = self._pending[step.number] = StepFuture(step, self._loop)
        if is_started:
            self._begin_attempt(future, 1)
        self._proceed_once_settled()
        return future

    def _read_messages(self) -> None:
        """Passes each of the engine's messages to the loop. It runs in a thread of its own."""
        try:
            while message := self.read():
                self._loop.call_soon_threadsafe(self._receive, message)
        finally:
            self._loop.call_soon_threadsafe(self._closed.set_result, None)

    def _receive(self, message: Message) -> None:
        self.received += 1
        self._inbox.append(message)
        self._proceed_once_settled()

    def _proceed_once_settled(self) -> None:
        if not self._is_settling:
            self._is_settling = True
            self._loop.call_soon(self._proceed, self._loop.callback_count + 1)

    def _proceed(self, callback_count: int) -> None:
        """Acts on the next message, or else says what the workflow waits for."""
        self._is_settling = False
        if self._closed.done():
            return
        if callback_count != self._loop.callback_count:
            self._proceed_once_settled()
        elif self._inbox and self._can_handle(self._inbox[0]):
            self._handle(self._inbox.popleft())
            self._proceed_once_settled()
        elif not all(future.is_attempted for future in self._pending.values()):
            listening = [number for number, each in self._pending.items() if each.is_listening()]
            self.send({"type": "idle", "received": self.received, "listening": listening})

    def _can_handle(self, message: Message) -> bool:
        """In a replay, a result can arrive before the workflow has reached its step."""
        future = self._pending.get(message["step"])
        return future is not None and future.step.name == message.get("name", future.step.name)

    def _handle(self, message: Message) -> None:
        self.may_start = message.get("mayStart", self.may_start)
        if message["type"] == "attempt":
            self._begin_attempt(self._pending[message["step"]], message["attempt"])
            return
        future = self._pending.pop(message["step"])
        self.result_count += 1
        if future.cancelled():
            return
        if "error" not in message:
            future.set_result(message.get("output"))
            return
        future.set_exception(error_of_step(future.step, message["error"]))
        future.exception()  # asyncio would otherwise complain about a step that has lost a race

    def _begin_attempt(self, future: StepFuture, attempt: int) -> None:
        future.is_attempted = True
        ended: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._attempts.add(ended)

        def report(done: Message) -> None:
            self._attempts.discard(ended)
            future.is_attempted = "error" not in done
            if not self._closed.done():
                self.send(done)
                self._proceed_once_settled()

        def work() -> None:
            done = self.attempt(future.step, attempt)
            ended.set_result(None)
            with contextlib.suppress(RuntimeError):  # the session may be over, and its loop closed
                self._loop.call_soon_threadsafe(report, done)

        threading.Thread(target=work, daemon=True).start()
