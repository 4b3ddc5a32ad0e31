"""Adapts an AWS Lambda handler for API Gateway's events to a WSGI application."""

from __future__ import annotations

import base64
import inspect
import json
import logging
import os
import time
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, Callable
from urllib.parse import parse_qs

from . import event_loop
from .apps import status_line, to_lambda_response
from .server import App, Environ, StartResponse

_PARAMETER_PREFIX = "x-fission-params-"


class _Headers(dict[str, str]):
    """Headers by their names in lower case, as format 2.0 has them.

    Code for format 1.0 can look a header up in any letter case.
    """

    def __missing__(self, name: str) -> str:
        if name == name.lower():
            raise KeyError(name)
        return self[name.lower()]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


class _Context:
    """The second argument of a handler."""

    function_version = "$LATEST"
    memory_limit_in_mb = "512"
    identity = None
    client_context = None

    def __init__(self, environ: Environ, function_name: str, timeout_seconds: int) -> None:
        self.aws_request_id = environ.get("HTTP_X_FISSION_REQUEST_ID", "")
        self.function_name = self.log_group_name = function_name
        self.invoked_function_arn = f"arn:aws:lambda:local:000000000000:function:{function_name}"
        self.log_stream_name = os.environ.get("HOSTNAME", "")
        self._deadline = time.monotonic() + timeout_seconds

    def get_remaining_time_in_millis(self) -> int:
        return max(0, int((self._deadline - time.monotonic()) * 1000))


def wrap(handler: Callable[[Any, Any], Any], function_name: str, timeout_seconds: int) -> App:
    # Lambda gives the root logger a handler, so its handlers' code only sets a level.
    logging.basicConfig(format="%(levelname)s %(message)s")

    def app(environ: Environ, start: StartResponse) -> Iterable[bytes]:
        result = handler(_new_event(environ), _Context(environ, function_name, timeout_seconds))
        if inspect.isawaitable(result):
            result = event_loop.run(result)
        # As in API Gateway, a value with no statusCode is the JSON body of a 200.
        if not isinstance(result, dict) or "statusCode" not in result:
            body = (
                result if isinstance(result, str) else json.dumps(result, default=_encode_decimal)
            )
            result = {"statusCode": 200, "body": body}
        content, status, headers = to_lambda_response(result)
        start(status_line(status), headers)
        return [content]

    return app


def _encode_decimal(value: object) -> float:
    """Lambda accepts a Decimal in a result, which is how DynamoDB's client returns a number."""
    if not isinstance(value, Decimal):
        raise TypeError(f"the handler returned a {type(value).__name__}, which is not JSON")
    return int(value) if value == value.to_integral_value() else float(value)


def _new_event(environ: Environ) -> dict[str, Any]:
    """Returns an event in API Gateway's format 2.0, which also has the fields of format 1.0."""
    method = environ["REQUEST_METHOD"]
    path = environ["REQUEST_URI"].partition("?")[0]
    query = parse_qs(environ["QUERY_STRING"], keep_blank_values=True)
    header_values: dict[str, list[str]] = {}
    path_parameters = {}
    for name, value in environ["stoke.headers"]:
        header_values.setdefault(name.lower(), []).append(value)
        if name.lower().startswith(_PARAMETER_PREFIX):
            path_parameters[name[len(_PARAMETER_PREFIX) :]] = value.encode("latin-1").decode()
    cookies = environ.get("HTTP_COOKIE", "")
    body, is_base64 = _encode_body(environ["wsgi.input"].read())
    caller = {"sourceIp": environ["REMOTE_ADDR"], "userAgent": environ.get("HTTP_USER_AGENT", "")}
    return {
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": path,
        "rawQueryString": environ["QUERY_STRING"],
        "cookies": [cookie.strip() for cookie in cookies.split(";") if cookie],
        "headers": _Headers({name: ",".join(values) for name, values in header_values.items()}),
        "queryStringParameters": {name: ",".join(values) for name, values in query.items()},
        "pathParameters": path_parameters,
        "body": body,
        "isBase64Encoded": is_base64,
        "requestContext": {
            "requestId": environ.get("HTTP_X_FISSION_REQUEST_ID", ""),
            "domainName": environ.get("HTTP_HOST", "").rsplit(":", 1)[0],
            "routeKey": "$default",
            "stage": "$default",
            "timeEpoch": int(time.time() * 1000),
            "http": {"method": method, "path": path, "protocol": "HTTP/1.1", **caller},
            "httpMethod": method,
            "path": path,
            "identity": caller,
        },
        "httpMethod": method,
        "path": path,
        "resource": path,
        "multiValueHeaders": header_values,
        "multiValueQueryStringParameters": query,
    }


def _encode_body(content: bytes) -> tuple[str | None, bool]:
    """Returns a body as text, and whether that text is base64."""
    try:
        return content.decode() or None, False
    except UnicodeDecodeError:
        return base64.b64encode(content).decode(), True
