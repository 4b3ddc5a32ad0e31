"""Makes a WSGI application of a function, with Flask or without."""

from __future__ import annotations

import importlib.util
import inspect
import json
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from .errors import log_trace
from .loader import Code, Function
from .server import App, Environ, Headers, StartResponse

_MAX_TRACE = 4000
_FAILED = "Internal Server Error"
_EVENT_HEADER = "HTTP_X_FISSION_INVOCATION_ID"  # an event needs no answer


def choose() -> Plain | InFlask:
    return InFlask() if importlib.util.find_spec("flask") else Plain()


def respond(
    start: StartResponse, status: str, text: str, headers: Headers | None = None
) -> list[bytes]:
    start(status, [("Content-Type", "text/plain; charset=utf-8"), *(headers or [])])
    return [text.encode(errors="replace")]


def _call(function: Function, environ: Environ) -> Any:
    result = function()
    if inspect.iscoroutine(result):
        import asyncio  # slow to import, and seldom needed

        result = asyncio.run(result)
    if result is None and _EVENT_HEADER in environ:
        return "", 204
    if result is None:
        raise _unsendable(result)  # Flask's own words are about views and endpoints
    return result


def _unsendable(result: Any) -> TypeError:
    return TypeError(
        f"the function returned {type(result).__name__}; return a str, bytes, dict, "
        "list or generator, alone or as (body, status, headers)"
    )


def failure(error: BaseException, code: Code) -> App:
    """Logs an error. The router shows this header to the function's owner alone."""
    headers = [("X-Stoke-Error", quote(log_trace(error, code)[-_MAX_TRACE:], errors="replace"))]
    return lambda _, start: respond(start, f"500 {_FAILED}", _FAILED, headers)


class InFlask:
    """Calls the function as the only view of a Flask application."""

    def __init__(self) -> None:
        import flask

        self._function: Function
        outer = self

        class Application(flask.Flask):
            def dispatch_request(self) -> Any:
                return _call(outer._function, flask.request.environ)

        self._app = Application("function", static_folder=None, root_path=os.getcwd())
        self._app.config["PROPAGATE_EXCEPTIONS"] = True
        self._app.logger.setLevel(logging.INFO)
        self._app.add_url_rule("/static/<path:filename>", "static")  # for url_for alone
        # The function gets every path, but for Flask to find no rule costs an exception.
        self._app.url_map.add(self._app.url_rule_class("/", endpoint="function"))

    def loading(self) -> AbstractContextManager[Any]:
        """Fission's functions may use current_app as they are imported."""
        context: AbstractContextManager[Any] = self._app.app_context()
        return context

    def wrap(self, function: Function) -> App:
        self._function = function
        self._app.root_path = os.getcwd()
        app: Any = self._app
        return app.wsgi_app  # type: ignore[no-any-return]


class Plain:
    """Sends what the function returns, as Flask would."""

    def loading(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def wrap(self, function: Function) -> App:
        def app(environ: Environ, start: StartResponse) -> Iterable[bytes]:
            status, headers, body = _interpret(_call(function, environ))
            start(status, headers)
            return body

        return app


def _interpret(result: Any) -> tuple[str, Headers, Iterable[bytes]]:
    status: int | str = 200
    given: Any = ()
    if isinstance(result, tuple):
        result, *rest = result
        for part in rest:
            if isinstance(part, (int, str)):
                status = part
            else:
                given = part.items() if isinstance(part, dict) else part
    headers = [
        (name, str(item))
        for name, value in given
        for item in (value if isinstance(value, (list, tuple)) else [value])
    ]

    content_type = "text/html; charset=utf-8"
    body: Iterable[bytes]
    if isinstance(result, (dict, list)):
        content_type, body = "application/json", [json.dumps(result).encode() + b"\n"]
    elif isinstance(result, (str, bytes, bytearray)):
        body = [_to_bytes(result)]
    elif isinstance(result, Iterator):
        body = (_to_bytes(chunk) for chunk in result)
    else:
        raise _unsendable(result)
    if all(name.lower() != "content-type" for name, _ in headers):
        headers.append(("Content-Type", content_type))
    return status_line(status), headers, body


def _to_bytes(chunk: str | bytes | bytearray) -> bytes:
    return chunk.encode() if isinstance(chunk, str) else bytes(chunk)


def status_line(status: int | str) -> str:
    if isinstance(status, str) and not status.isdigit():
        return status
    try:
        return f"{int(status)} {HTTPStatus(int(status)).phrase}"
    except ValueError:
        return f"{status} Unknown"
