"""What the sessions of plain and of async workflows share.

docs/workflow-protocol.md describes the messages of a session.
"""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import threading
from typing import IO, Any, Callable, NamedTuple

from stoke import _json
from stoke._workflow import CancelledError, FinalError, Message, StepError, TimeoutError

from . import event_loop
from .request_log import RequestScope
from .server import CallerDisconnectedError
from .signatures import required_parameters

_ERROR_CLASSES = {"Stoke.Cancelled": CancelledError, "Fission.Timeout": TimeoutError}
_MAX_CAUSES = 10


class Attempt(NamedTuple):
    """What the function of a step is given. key is the same for every attempt of the step."""

    key: str
    attempt: int


class PendingStep(NamedTuple):
    """A step whose result the workflow has not had."""

    number: int
    name: str
    kind: str
    work: Callable[..., Any] | None


class Session:
    """One live call of a workflow. A subclass decides how the workflow waits for a result."""

    def __init__(
        self,
        lines: IO[bytes],
        write: Callable[[bytes], None],
        format_error: Callable[[BaseException], str],
    ) -> None:
        self._lines = lines
        self._write = write
        self._format_error = format_error
        self._thread = threading.current_thread()
        self._step_count = 0
        self.start: Message = self.read() or {}
        self.received = 1
        self.result_count = 0
        self.may_start: int = self.start.get("mayStart", 0)

    def read(self) -> Message | None:
        """Returns the engine's next message, or None once the engine has ended the session."""
        try:
            line = self._lines.readline()
        except OSError:
            return None
        return _json.decode(line) if line.endswith(b"\n") else None

    def send(self, message: Message) -> None:
        """Sends a message. If the engine has gone, the next read says so."""
        with contextlib.suppress(CallerDisconnectedError):
            self._write(_json.encode(message, "the message") + b"\n")

    def announce(
        self, description: Message, work: Callable[..., Any] | None
    ) -> tuple[PendingStep, bool]:
        """Tells the engine of the next step. It also returns whether to attempt the step now."""
        name = description["name"]
        if threading.current_thread() is not self._thread:
            raise RuntimeError(
                f"step {name!r} is inside another step, or in another thread; "
                "for parallel steps, write an async workflow and use asyncio.gather"
            )
        self._step_count += 1
        step = PendingStep(self._step_count, name, description["kind"], work)
        is_started = step.kind == "run" and step.number == self.may_start
        position = {"step": step.number, "after": self.result_count}
        self.send({"type": "step", **position, "started": is_started, **description})
        return step, is_started

    def attempt(self, step: PendingStep, attempt: int) -> Message:
        """Calls a step's function on this thread, and returns the message about the outcome."""
        done: Message = {"type": "done", "step": step.number}
        has_returned = False
        try:
            with RequestScope(f"{self.start['run']['id']}/{step.number}"):
                output = self._call(step, attempt)
            has_returned = True
            _json.encode(output, f"the result of step {step.name!r}")
            return {**done, "output": output}
        except BaseException as error:
            # A function that has returned has done its work, so a retry would do that work twice.
            is_final = has_returned or isinstance(error, FinalError)
            return {**done, "error": self.record_of(error), "final": is_final}

    def _call(self, step: PendingStep, attempt: int) -> Any:
        work: Any = step.work
        arguments = []
        if required_parameters(work, ""):
            place = f"{self.start['run']['uid']}/{step.number}/{step.name}"
            key = hashlib.sha256(place.encode(errors="replace")).hexdigest()[:32]
            arguments.append(Attempt(key, attempt))
        output = work(*arguments)
        # A coroutine runs on the function's shared loop, where its module's clients were created.
        return event_loop.run(output) if inspect.isawaitable(output) else output

    def ending_of(self, output: object) -> Message:
        """Returns the message for a workflow that has returned. It raises unless output is JSON."""
        _json.encode(output, "the workflow's output")
        return {"type": "end", "after": self.result_count, "output": output}

    def record_of(self, error: BaseException) -> Message:
        """Returns an error in the form in which the engine stores it."""
        if isinstance(error, StepError):
            return error.record
        record: Message = {
            "errorType": type(error).__name__,
            "message": str(error),
            "stack": self._format_error(error),
            "failedStep": _find_failed_step(error),
        }
        details = getattr(error, "details", None)
        with contextlib.suppress(TypeError):
            if details is not None:
                _json.encode(details, "details")
                record["cause"] = details
        return record


def error_of_step(step: PendingStep, stored: Message) -> StepError:
    """Returns the error that a failed step raises."""
    error_class = _ERROR_CLASSES.get(stored["errorType"], StepError)
    return error_class(step.name, {**stored, "failedStep": step.number})


def _find_failed_step(error: BaseException | None) -> int:
    """Returns the number of the step whose error is among the causes of an error, or 0."""
    for _ in range(_MAX_CAUSES):
        if error is None:
            break
        if isinstance(error, StepError):
            return int(error.record["failedStep"])
        grouped = getattr(error, "exceptions", None)
        error = error.__cause__ or error.__context__ or (grouped[0] if grouped else None)
    return 0
