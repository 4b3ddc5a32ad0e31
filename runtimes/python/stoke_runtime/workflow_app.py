"""Adapts a workflow to a WSGI application. Each of the engine's requests is one session."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any, Callable

from . import event_loop
from .server import WORKFLOW_HEADER, App, Environ, StartResponse
from .workflow_plain import PlainSession

# The router removes this header from every request but the engine's.
_WORKFLOW_KEY = "HTTP_X_STOKE_WORKFLOW"


def wrap(workflow: Callable[..., Any], format_error: Callable[[BaseException], str]) -> App:
    session_class: Any = PlainSession
    if inspect.iscoroutinefunction(inspect.unwrap(workflow)):
        from .workflow_async import AsyncSession  # imported late because asyncio is slow to import

        session_class = AsyncSession
        event_loop.started()  # tasks that were created at import time begin now

    def app(environ: Environ, start: StartResponse) -> Iterable[bytes]:
        body = environ["wsgi.input"]
        if _WORKFLOW_KEY not in environ:
            # The router does not know yet that this is a workflow. It gets the body back, and
            # starts a run with it.
            start("200 OK", [(WORKFLOW_HEADER, "true")])
            return [body.read()]
        session = session_class(body, start("200 OK", []), format_error)
        if session.start:
            session.execute(workflow)
        return ()

    return app
