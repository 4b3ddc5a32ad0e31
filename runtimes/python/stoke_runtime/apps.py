"""Adapts a plain function to a WSGI application, with or without Flask."""

from __future__ import annotations

import base64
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

from . import event_loop
from .errors import log_traceback
from .loader import Code, Function
from .server import App, Environ, Headers, StartResponse

_MAX_TRACEBACK_LENGTH = 4000
_FAILED = "Internal Server Error"
# This header is set on requests that deliver an event. A function may return None for an event.
_EVENT_HEADER = "HTTP_X_FISSION_INVOCATION_ID"
_LAMBDA_RESULT_KEYS = {
    "statusCode",
    "statusDescription",
    "headers",
    "multiValueHeaders",
    "cookies",
    "body",
    "isBase64Encoded",
}


def choose_adapter() -> PlainAdapter | FlaskAdapter:
    """Returns the Flask adapter if Flask can be imported, and the plain adapter otherwise."""
    return FlaskAdapter() if importlib.util.find_spec("flask") else PlainAdapter()


def respond_with_text(
    start: StartResponse, status: str, text: str, headers: Headers | None = None
) -> list[bytes]:
    start(status, [("Content-Type", "text/plain; charset=utf-8"), *(headers or [])])
    return [text.encode(errors="replace")]


def _call_function(function: Function, environ: Environ, style: str) -> Any:
    result = function()
    if inspect.iscoroutine(result):
        result = event_loop.run(result)
    if style != "fission" and _is_lambda_result(result):
        return to_lambda_response(result)
    if result is None and _EVENT_HEADER in environ:
        return "", 204
    if result is None:
        # Flask's error for None talks about views and endpoints, which a function does not have.
        raise _invalid_result_error(result)
    return result


def _is_lambda_result(result: Any) -> bool:
    """Reports whether a value can only be the result of an AWS Lambda handler."""
    has_status = isinstance(result, dict) and isinstance(result.get("statusCode"), int)
    return has_status and result.keys() <= _LAMBDA_RESULT_KEYS


def to_lambda_response(result: dict[str, Any]) -> tuple[bytes, int, Headers]:
    """Converts a result in either of API Gateway's formats to a body, a status and headers."""
    given = {**(result.get("headers") or {}), **(result.get("multiValueHeaders") or {})}
    headers = [
        (name, str(item).lower() if isinstance(item, bool) else str(item))
        for name, value in given.items()
        if name.lower() not in ("content-length", "connection")
        for item in (value if isinstance(value, list) else [value])
    ]
    headers += [("Set-Cookie", cookie) for cookie in result.get("cookies") or ()]
    if all(name.lower() != "content-type" for name, _ in headers):
        headers.append(("Content-Type", "application/json"))

    body = "" if result.get("body") is None else result["body"]
    if not isinstance(body, (str, bytes)):
        body = json.dumps(body)
    content = base64.b64decode(body) if result.get("isBase64Encoded") else _to_bytes(body)
    return content, int(result["statusCode"]), headers


def _invalid_result_error(result: Any) -> TypeError:
    return TypeError(
        f"the function returned {type(result).__name__}; return a str, bytes, dict, "
        "list or generator, alone or as (body, status, headers)"
    )


def report_failure(error: BaseException, code: Code) -> App:
    """Logs a function's error, and returns a WSGI application that responds with 500."""
    details = log_traceback(error, code)[-_MAX_TRACEBACK_LENGTH:]
    # The router shows this header only to the function's owner.
    headers = [("X-Stoke-Error", quote(details, errors="replace"))]
    return lambda _, start: respond_with_text(start, f"500 {_FAILED}", _FAILED, headers)


class FlaskAdapter:
    """Calls the function as the only view of a Flask application."""

    def __init__(self) -> None:
        import flask

        self._function: Function
        self._style = ""
        adapter = self

        class Application(flask.Flask):
            def dispatch_request(self) -> Any:
                return _call_function(adapter._function, flask.request.environ, adapter._style)

        self._app = Application("function", static_folder=None, root_path=os.getcwd())
        self._app.config["PROPAGATE_EXCEPTIONS"] = True
        self._app.logger.setLevel(logging.INFO)
        # This rule serves no files. It exists only so that url_for("static", ...) works.
        self._app.add_url_rule("/static/<path:filename>", "static")
        # The function handles every path, whether or not a rule matches. The rule for "/" only
        # saves time: Flask raises and catches an exception for a path that matches no rule.
        self._app.url_map.add(self._app.url_rule_class("/", endpoint="function"))

    def loading_context(self) -> AbstractContextManager[Any]:
        """Returns the Flask app context in which to import the function's module.

        Functions written for Fission may use flask.current_app at import time.
        """
        context: AbstractContextManager[Any] = self._app.app_context()
        return context

    def wrap(self, function: Function, style: str) -> App:
        self._function = function
        self._style = style
        self._app.root_path = os.getcwd()
        app: Any = self._app
        return app.wsgi_app  # type: ignore[no-any-return]


class PlainAdapter:
    """Calls the function without Flask, and converts its result to a response by Flask's rules."""

    def loading_context(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def wrap(self, function: Function, style: str) -> App:
        def app(environ: Environ, start: StartResponse) -> Iterable[bytes]:
            status, headers, body = _to_response(_call_function(function, environ, style))
            start(status, headers)
            return body

        return app


def _to_response(result: Any) -> tuple[str, Headers, Iterable[bytes]]:
    """Converts a function's result to a WSGI status line, headers and body."""
    status: int | str = 200
    given_headers: Any = ()
    if isinstance(result, tuple):
        result, *status_and_headers = result
        for part in status_and_headers:
            if isinstance(part, (int, str)):
                status = part
            else:
                given_headers = part.items() if isinstance(part, dict) else part
    headers = [
        (name, str(item))
        for name, value in given_headers
        for item in (value if isinstance(value, (list, tuple)) else [value])
    ]

    content_type = "text/html; charset=utf-8"
    body: Iterable[bytes]
    if isinstance(result, (dict, list)):
        content_type = "application/json"
        body = [json.dumps(result).encode() + b"\n"]
    elif isinstance(result, (str, bytes, bytearray)):
        body = [_to_bytes(result)]
    elif isinstance(result, Iterator):
        body = (_to_bytes(chunk) for chunk in result)
    else:
        raise _invalid_result_error(result)
    if all(name.lower() != "content-type" for name, _ in headers):
        headers.append(("Content-Type", content_type))
    return status_line(status), headers, body


def _to_bytes(chunk: str | bytes | bytearray) -> bytes:
    return chunk.encode() if isinstance(chunk, str) else bytes(chunk)


def status_line(status: int | str) -> str:
    """Adds the reason phrase to a status code, so that 404 becomes "404 Not Found"."""
    if isinstance(status, str) and not status.isdigit():
        return status
    try:
        return f"{int(status)} {HTTPStatus(int(status)).phrase}"
    except ValueError:
        return f"{status} Unknown"
