"""Infers an entry point's calling convention from its parameters."""

from __future__ import annotations

import enum
import inspect
from typing import Any

APP_NAMES = ("app", "application")
LAMBDA_NAMES = ("lambda_handler", "handler")


class Kind(enum.Enum):
    """The calling convention of an entry point."""

    PLAIN = enum.auto()  # a function with no arguments
    REQUEST = enum.auto()  # a function that takes a FastAPI request, as in Fission's python-fastapi
    LAMBDA = enum.auto()  # an AWS Lambda handler
    WSGI = enum.auto()
    ASGI = enum.auto()
    WORKFLOW = enum.auto()  # a function that @stoke.workflow has marked


def detect_kind(target: Any, name: str, style: str) -> Kind | None:
    """Returns the target's calling convention, or None if its parameters fit no convention."""
    if getattr(target, "is_stoke_workflow", None) is True:
        return Kind.WORKFLOW
    if style == "lambda" or (not style and is_lambda_handler(target, name)):
        return Kind.LAMBDA
    parameters = required_parameters(target, name)
    if len(parameters) < 2:
        return Kind.REQUEST if parameters else Kind.PLAIN
    # The number of parameters is not enough: main(a, b) would be mistaken for a WSGI app.
    is_app = name in APP_NAMES or not inspect.isfunction(target)
    if len(parameters) == 2 and (is_app or "env" in parameters[0]):
        return Kind.WSGI
    if len(parameters) == 3 and (is_app or "scope" in parameters[0]):
        return Kind.ASGI
    return None


def is_lambda_handler(target: Any, name: str) -> bool:
    """Reports whether the target's name, or the name of its first parameter, is one of Lambda's."""
    if name == "lambda_handler":
        return True
    parameters = required_parameters(target, name)
    if name == "handler" and not parameters:
        # A decorator's wrapper takes *args, and passes them to the handler.
        parameters = required_parameters(inspect.unwrap(target), name)
    if len(parameters) != 2:
        return False
    return parameters[0].strip("_") == "event" or (name == "handler" and "env" not in parameters[0])


def required_parameters(target: Any, name: str) -> tuple[str, ...]:
    """Returns the names of the target's positional parameters that have no default."""
    if inspect.isfunction(target) and name not in APP_NAMES:
        # inspect.signature would report the parameters of a decorator's wrapped function, and the
        # decorator may supply those arguments itself. The code object describes the outer function.
        code = target.__code__
        return code.co_varnames[: code.co_argcount - len(target.__defaults__ or ())]
    try:
        parameters = inspect.signature(target).parameters.values()
    except (TypeError, ValueError):
        return ()
    return tuple(
        p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
    )


def starts_server(function: Any) -> bool:
    """Reports whether a function appears to start a server, as `def main(): app.run()` does.

    Such a function must not be chosen as the default entry point.
    """
    names = set(function.__code__.co_names) if inspect.isfunction(function) else set()
    owners = ("uvicorn", "waitress", "hypercorn", *APP_NAMES)
    return not names.isdisjoint(("run", "serve", "serve_forever")) and not names.isdisjoint(owners)


def is_one_view_of(app: Any, function: Any) -> bool:
    """Reports whether a function is one of several views of a Flask or FastAPI app.

    Such a function would answer for every path, and would bypass the app's middleware.
    """
    views = [view for name, view in getattr(app, "view_functions", {}).items() if name != "static"]
    views += [getattr(route, "endpoint", None) for route in getattr(app, "routes", [])]
    return function in views and len(views) > 1


def is_template_stub(function: Any) -> bool:
    """Reports whether a function is the main from `uv init`, which only prints a greeting."""
    code = getattr(function, "__code__", None)
    if code is None or code.co_names != ("print",):
        return False
    return any(str(value).startswith("Hello from ") for value in code.co_consts)
