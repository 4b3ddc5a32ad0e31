"""Tells how an entry point wants to be called, from its parameters."""

from __future__ import annotations

import enum
import inspect
from typing import Any

APP_NAMES = ("app", "application")


class Kind(enum.Enum):
    PLAIN = enum.auto()
    REQUEST = enum.auto()  # Fission's python-fastapi signature
    WSGI = enum.auto()
    ASGI = enum.auto()


def kind_of(target: Any, name: str) -> Kind | None:
    """Returns None for what cannot be called in any of the ways."""
    parameters = required(target, name)
    if len(parameters) < 2:
        return Kind.REQUEST if parameters else Kind.PLAIN
    # The count alone would take main(event, context) for an app.
    is_app = name in APP_NAMES or not inspect.isfunction(target)
    if len(parameters) == 2 and (is_app or "env" in parameters[0]):
        return Kind.WSGI
    if len(parameters) == 3 and (is_app or "scope" in parameters[0]):
        return Kind.ASGI
    return None


def required(target: Any, name: str) -> tuple[str, ...]:
    """Returns the positional parameters that have no default."""
    if inspect.isfunction(target) and name not in APP_NAMES:
        code = target.__code__  # its own, since a decorator may supply what it wraps
        return code.co_varnames[: code.co_argcount - len(target.__defaults__ or ())]
    try:
        parameters = inspect.signature(target).parameters.values()
    except (TypeError, ValueError):
        return ()
    return tuple(
        p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
    )


def starts_server(function: Any) -> bool:
    """Whether a function looks like `def main(): app.run()`, which no request should call."""
    names = set(function.__code__.co_names) if inspect.isfunction(function) else set()
    return "run" in names and not names.isdisjoint(("uvicorn", *APP_NAMES))
