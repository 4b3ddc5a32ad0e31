"""Executes a workflow that is a plain function. Each step blocks until it has its result."""

from __future__ import annotations

from typing import Any, Callable

from stoke._workflow import Message, Step

from .workflow_session import PendingStep, Session, error_of_step


class _SessionEndedError(BaseException):
    """Unwinds a workflow that has to wait. `except Exception` does not catch it."""


class PlainSession(Session):
    _has_ended = False
    _running_step: PendingStep | None = None

    def execute(self, workflow: Callable[..., Any]) -> None:
        try:
            output = workflow(Step(self, self.start["run"]["id"]), self.start.get("input"))
            ending = self.ending_of(output)
        except BaseException as error:
            ending = {} if self._has_ended else {"type": "end", "error": self.record_of(error)}
        if not self._has_ended:
            self.send(ending)
            while self.read():
                pass

    def begin(self, description: Message, work: Callable[..., Any] | None = None) -> Any:
        if self._running_step:
            raise RuntimeError(
                f"step {description['name']!r} is inside step {self._running_step.name!r}; "
                "a step's function cannot have steps"
            )
        if self._has_ended:
            raise _SessionEndedError
        step, is_started = self.announce(description, work)
        has_succeeded = is_started and self._attempt_and_report(step, 1)
        while True:
            if not has_succeeded:
                listening = [step.number] if step.kind == "wait" else []
                self.send({"type": "idle", "received": self.received, "listening": listening})
            message = self._next_message()
            if message["type"] == "attempt":
                has_succeeded = self._attempt_and_report(step, message["attempt"])
            elif message.get("step") == step.number and message.get("name") == step.name:
                break
        self.result_count += 1
        if "error" in message:
            raise error_of_step(step, message["error"])
        return message.get("output")

    def _next_message(self) -> Message:
        message = self.read()
        if message is None:
            self._has_ended = True
            raise _SessionEndedError
        self.received += 1
        self.may_start = message.get("mayStart", self.may_start)
        return message

    def _attempt_and_report(self, step: PendingStep, attempt: int) -> bool:
        """Makes an attempt, and returns whether it has succeeded."""
        self._running_step = step
        done = self.attempt(step, attempt)
        self._running_step = None
        self.send(done)
        return "error" not in done
