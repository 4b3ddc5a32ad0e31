"""Calls other functions, publishes messages, and starts and signals runs. Each call blocks."""

from __future__ import annotations

import contextlib
import re
import warnings
from datetime import datetime
from typing import Any

from . import _json
from ._arguments import Duration, encode_duration, encode_text, encode_time
from ._client import Request, client_for
from ._connection import Reply
from ._errors import Error

_CALLEE = re.compile(r"\w[\w.-]*(:[\w.-]+)?", re.ASCII)
_MAX_ENCODED_ID_LENGTH = 1024
# None cannot stand for no data, because it is sent as null.
_NO_DATA = object()


def call(name: str, data: object = _NO_DATA) -> Any:
    """Calls a function of the namespace, and returns its parsed JSON or else its text.

    name is NAME, NAME:VERSION or NAME:ALIAS. It raises stoke.Error unless the status is 2xx.
    """
    # The router enforces the timeout of the function that is called.
    reply = _post(Request(f"call {name}", "POST", _function_path(name), {}, timeout=None), data)
    try:
        return _parse_body(reply)
    except ValueError:
        raise Error(
            f"{name} has responded with a JSON content type, and a body that is not JSON",
            code="not_json",
            status=reply.status,
            body=reply.body.decode(errors="replace"),
        ) from None


def enqueue(
    name: str,
    data: object = _NO_DATA,
    *,
    delay: Duration | None = None,
    at: datetime | str | None = None,
    id: str | None = None,
    key: str | None = None,
) -> str:
    """Stores a call that Stoke delivers later, and returns the call's id.

    If the function has recently had a call with the same id, this call is dropped, and the first
    call's id is returned. Calls that have the same key run one at a time, in order.
    """
    if delay is not None and at is not None:
        raise ValueError("give either delay or at, not both")
    headers = {"X-Fission-Invoke-Mode": "async"}
    if delay is not None:
        headers["X-Stoke-Delay"] = encode_duration(delay, "delay")
    if at is not None:
        headers["X-Stoke-Deliver-At"] = encode_time(at, "at")
    if id is not None:
        headers["X-Fission-Dedup-Key"] = _encode_id(id)
    if key is not None:
        headers["X-Stoke-Ordering-Key"] = encode_text(key, "key")
    reply = _post(Request(f"enqueue a call of {name}", "POST", _function_path(name), headers), data)
    return str(_json.decode(reply.body)["invocationId"])


def publish(topic: str, data: object) -> str:
    """Publishes a message to a built-in topic, and returns the message's id."""
    path = "/topics/" + encode_text(topic, "the topic")
    reply = _post(Request(f"publish to {topic!r}", "POST", path, {}), data)
    publication = _json.decode(reply.body)
    if not publication["triggers"]:
        # Python shows each warning once for each line that causes it.
        message = f"no trigger reads the topic {topic}, so no function will get this message"
        warnings.warn(message, stacklevel=2)
    return str(publication["id"])


def start(name: str, input: object = _NO_DATA, *, id: str | None = None) -> str:
    """Starts a run of a workflow, and returns the run's id once the run is stored.

    If a run of the workflow has the id already, no other run is started.
    """
    path = "/runs?workflow=" + encode_text(name, "the workflow's name")
    if id is not None:
        path += "&id=" + encode_text(id, "id")
    reply = _post(Request(f"start {name}", "POST", path, {}), input)
    return str(_json.decode(reply.body)["id"])


def signal(run: str, event: str, data: object = _NO_DATA) -> None:
    """Sends a run an event. The run keeps it until a step waits for it."""
    path = "/runs/" + encode_text(run, "the run's id")
    path += "/signal?event=" + encode_text(event, "the event's name")
    _post(Request(f"send {event!r} to run {run}", "POST", path, {}), data)


def _function_path(name: object) -> str:
    if not isinstance(name, str) or not _CALLEE.fullmatch(name):
        raise ValueError(
            f"{name!r:.100} is not a function's name; give NAME, NAME:VERSION or NAME:ALIAS"
        )
    return "/fission-function/" + name


def _encode_id(id: str) -> str:
    encoded = encode_text(id, "id")
    if len(encoded) > _MAX_ENCODED_ID_LENGTH:
        raise ValueError(
            f"id must be at most {_MAX_ENCODED_ID_LENGTH} bytes when it is percent-encoded, "
            f"not {len(encoded)}"
        )
    return encoded


def _post(request: Request, data: object) -> Reply:
    """Sends a request with data as its JSON body. It raises unless the status is 2xx."""
    if data is not _NO_DATA:
        headers = {**request.headers, "Content-Type": "application/json"}
        request = request._replace(headers=headers, body=_json.encode(data, "data"))
    reply = client_for("STOKE_INTERNAL_URL").send(request)
    if reply.status >= 300:
        raise _failure(request.action, reply)
    return reply


def _parse_body(reply: Reply) -> Any:
    """Returns a JSON response's value, or another's text. It raises ValueError for invalid JSON."""
    media_type = reply.headers.get("content-type", "").partition(";")[0].strip().lower()
    if reply.body and media_type.endswith(("/json", "+json")):
        return _json.decode(reply.body)
    return reply.body.decode(errors="replace")


def _failure(action: str, reply: Reply) -> Error:
    """Returns the error for a response that is not 2xx, which is Stoke's own or the function's."""
    text = reply.body.decode(errors="replace")
    body: Any = text
    with contextlib.suppress(ValueError):
        body = _parse_body(reply)
    if "x-fission-component" in reply.headers and isinstance(body, dict) and "reason" in body:
        code = body["reason"]
        reason = body.get("message")
    else:
        code = "function_error"
        reason = f"the response is {reply.status} {text[:200]}".rstrip()
    return Error(f"cannot {action}: {reason}", code=code, status=reply.status, body=body)
