"""Serves an ASGI application through the runtime's WSGI server."""

from __future__ import annotations

import asyncio
import sys
import threading
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from . import event_loop
from .exchange import Application, Exchange, Log, Message
from .lifespan import Lifespan
from .server import CallerDisconnectedError, Environ, StartResponse
from .websocket import WebSocket
from .websocket_frames import GOING_AWAY


class AsgiBridge:
    """A WSGI application that runs an ASGI application on the event loop."""

    def __init__(self, app: Application, log: Log) -> None:
        """Starts the event loop and runs the application's startup. Raises any startup error."""
        self._app = app
        self._log = log
        self._state: dict[str, Any] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._path_includes_root = not _has_old_starlette()
        self._websockets: set[WebSocket] = set()
        self._loop = event_loop.started()
        error = event_loop.run(self._start())
        if error:
            raise error

    def __call__(self, environ: Environ, start: StartResponse) -> Iterable[bytes]:
        if environ.get("HTTP_UPGRADE", "").lower() == "websocket":
            self._serve_websocket(environ)
            raise CallerDisconnectedError  # this tells the server to send nothing more
        exchange = Exchange(environ, self._loop, self._log)
        self._loop.call_soon_threadsafe(self._start_task, exchange, self._build_scope(environ))
        return exchange.respond(start)

    def _serve_websocket(self, environ: Environ) -> None:
        scope = self._build_scope(environ)
        del scope["method"]
        offered = environ.get("HTTP_SEC_WEBSOCKET_PROTOCOL", "").split(",")
        scope["type"] = "websocket"
        scope["scheme"] = "wss" if scope["scheme"] == "https" else "ws"
        scope["subprotocols"] = [name.strip() for name in offered if name]
        scope["extensions"] = {"websocket.http.response": {}}

        websocket = WebSocket(environ, self._loop, self._log)
        self._websockets.add(websocket)
        try:
            self._loop.call_soon_threadsafe(self._start_task, websocket, scope)
            websocket.relay()
        finally:
            self._websockets.discard(websocket)

    def close_websockets(self) -> None:
        """Tells the client of every WebSocket that the instance is going away."""
        for websocket in list(self._websockets):
            threading.Thread(target=websocket.close, args=(GOING_AWAY,), daemon=True).start()

    def close(self) -> None:
        """Waits for the tasks of all requests to finish, and runs the application's shutdown."""
        error = event_loop.run(self._stop())
        if error:
            self._log(error)

    async def _start(self) -> BaseException | None:
        self._lifespan = Lifespan(self._app, self._state)
        return await self._lifespan.run_phase("startup")

    async def _stop(self) -> BaseException | None:
        await asyncio.gather(*self._tasks, return_exceptions=True)
        return await self._lifespan.run_phase("shutdown")

    def _start_task(self, exchange: Exchange | WebSocket, scope: Message) -> None:
        task = self._loop.create_task(exchange.run(self._app, scope))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _build_scope(self, environ: Environ) -> Message:
        prefix = environ.get("HTTP_X_STOKE_PREFIX", "")
        path = environ["REQUEST_URI"].partition("?")[0]
        if self._path_includes_root:
            path = prefix + path
        return {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            "http_version": "1.1",
            "method": environ["REQUEST_METHOD"],
            "scheme": environ["wsgi.url_scheme"],
            "root_path": unquote(prefix),
            "path": unquote(path),
            "raw_path": path.encode("latin-1"),
            "query_string": environ["QUERY_STRING"].encode("latin-1"),
            "headers": [
                (name.lower().encode("latin-1"), value.encode("latin-1"))
                for name, value in environ["stoke.headers"]
            ],
            "client": (environ["REMOTE_ADDR"], 0),
            "server": (environ["SERVER_NAME"], int(environ["SERVER_PORT"])),
            "state": dict(self._state),
        }


def _has_old_starlette() -> bool:
    """Reports whether the application uses a Starlette version before 0.33.

    ASGI specifies that `path` starts with `root_path`, but those versions expect `path` without it.
    """
    version = getattr(sys.modules.get("starlette"), "__version__", "")
    return version.startswith("0.") and int(version.split(".")[1]) < 33
