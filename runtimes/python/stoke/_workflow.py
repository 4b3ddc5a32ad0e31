"""What the code of a workflow sees: the decorator, its steps and their errors."""

from __future__ import annotations

import builtins
from datetime import datetime
from typing import Any, Callable, Protocol, TypeVar

from . import _json
from ._arguments import Duration, encode_duration, encode_time

_Body = TypeVar("_Body", bound=Callable[..., Any])
Message = dict[str, Any]


def workflow(body: _Body) -> _Body:
    """Marks a function, or an async function, as a workflow. It takes a Step and the input."""
    if not callable(body):
        raise TypeError("write @stoke.workflow, with no arguments, above def main(step, input)")
    vars(body)["is_stoke_workflow"] = True
    return body


class FinalError(Exception):
    """Raise this from the function of a step, to fail the step without a retry."""

    __module__ = "stoke"


class StepError(Exception):
    """A step has failed for good. It has the message of the original error.

    step is the step's name. type is the name of the original error's class, or one of Stoke's
    types. details is the original error's details attribute, or the body of a call's response.
    """

    __module__ = "stoke"

    def __init__(self, step: str, record: Message) -> None:
        super().__init__(record.get("message", ""))
        self.step = step
        self.type: str = record["errorType"]
        self.details: Any = record.get("cause")
        self.record = record


class TimeoutError(StepError, builtins.TimeoutError):
    """A wait, or the last attempt of a step, has timed out."""

    __module__ = "stoke"


class CancelledError(StepError):
    """The run has been cancelled. Later steps run as usual, so the workflow can clean up."""

    __module__ = "stoke"


class _Session(Protocol):
    def begin(self, description: Message, work: Callable[..., Any] | None = None) -> Any: ...


class Step:
    """The steps of a workflow. In an async workflow, each method returns a future to await.

    A step returns its stored result on a replay, and raises StepError if it fails for good.
    """

    __module__ = "stoke"

    def __init__(self, session: _Session, run_id: str) -> None:
        self._session = session
        self.run_id = run_id

    def run(
        self,
        name: str,
        work: Callable[..., Any],
        *,
        retries: int | None = None,
        backoff: Duration | None = None,
        max_backoff: Duration | None = None,
    ) -> Any:
        """Calls work, with retries, and stores its result, which must be JSON.

        If work has a parameter with no default, it is given an object with a key and an attempt.
        """
        step = _describe(name, "run", retries, backoff=backoff, maxBackoff=max_backoff)
        if not callable(work):
            raise TypeError(f"step {name!r} needs a function, such as lambda: pay(order)")
        return self._session.begin(step, work)

    def sleep(self, name: str, length: Duration | datetime) -> Any:
        """Waits for a duration, or until a time, of up to a year."""
        step = _describe(name, "sleep")
        if isinstance(length, datetime):
            step["until"] = encode_time(length, f"the end of step {name!r}")
        else:
            step["duration"] = encode_duration(length, f"the sleep of step {name!r}")
        return self._session.begin(step)

    def wait_for(self, event: str, *, timeout: Duration | None = None) -> Any:
        """Waits for an event, and returns its data. It raises stoke.TimeoutError after timeout."""
        return self._session.begin({**_describe(event, "wait", timeout=timeout), "target": event})

    def call(
        self,
        name: str,
        target: str,
        input: object = None,
        *,
        retries: int | None = None,
        backoff: Duration | None = None,
        max_backoff: Duration | None = None,
        timeout: Duration | None = None,
    ) -> Any:
        """Calls a function, with retries, or runs another workflow."""
        step = _describe(
            name, "call", retries, backoff=backoff, maxBackoff=max_backoff, timeout=timeout
        )
        if not isinstance(target, str):
            raise TypeError(f"step {name!r} needs the name of a function or a workflow")
        step["target"] = target
        if input is not None:
            _json.encode(input, f"the input of step {name!r}")
            step["input"] = input
        return self._session.begin(step)


def _describe(name: object, kind: str, retries: object = None, **durations: object) -> Message:
    """Checks a step's name and options, and returns them as the fields of a message."""
    if not isinstance(name, str) or not name:
        raise TypeError(f"a step's first argument is its name, a str, not {name!r:.100}")
    step: Message = {"name": name, "kind": kind}
    if retries is not None:
        if type(retries) is not int or retries < 0:
            raise ValueError(f"the retries of step {name!r} must be an int that is not negative")
        step["retries"] = retries
    for option, value in durations.items():
        if value is not None:
            step[option] = encode_duration(value, f"the {option} of step {name!r}")
    return step
