"""Serves an ASGI application through the runtime's WSGI server."""

from __future__ import annotations

import asyncio
import contextlib
import sys
import threading
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar
from urllib.parse import unquote

from .apps import respond_with_text
from .exchange import Application, Exchange, Log, Message
from .lifespan import Lifespan
from .server import Environ, StartResponse

_T = TypeVar("_T")


class AsgiBridge:
    """A WSGI application that runs an ASGI application on an event loop in a background thread."""

    def __init__(self, app: Application, log: Log) -> None:
        """Starts the event loop and runs the application's startup. Raises any startup error."""
        self._app = app
        self._log = log
        self._state: dict[str, Any] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._path_includes_root = not _has_old_starlette()
        # Before Python 3.10, an asyncio lock or queue that the function created at import time is
        # bound to the current thread's event loop. The application must then run on that loop.
        is_before_3_10 = sys.version_info < (3, 10)
        self._loop = asyncio.get_event_loop() if is_before_3_10 else asyncio.new_event_loop()
        threading.Thread(target=self._run_loop, daemon=True).start()
        error = self._run_and_wait(self._start())
        if error:
            raise error

    def __call__(self, environ: Environ, start: StartResponse) -> Iterable[bytes]:
        if "HTTP_UPGRADE" in environ:
            return respond_with_text(
                start, "501 Not Implemented", "Python functions cannot take WebSockets"
            )
        exchange = Exchange(environ, self._loop, self._log)
        self._loop.call_soon_threadsafe(self._start_task, exchange, self._build_scope(environ))
        return exchange.respond(start)

    def close(self) -> None:
        """Waits for the tasks of all requests to finish, and runs the application's shutdown."""
        error = self._run_and_wait(self._stop())
        if error:
            self._log(error)

    def _run_loop(self) -> None:
        asyncio.set_event_loop(self._loop)
        while True:
            # If one of the application's tasks calls sys.exit(), the loop is restarted.
            with contextlib.suppress(SystemExit):
                self._loop.run_forever()

    def _run_and_wait(self, work: Coroutine[Any, Any, _T]) -> _T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self) -> BaseException | None:
        self._lifespan = Lifespan(self._app, self._state)
        return await self._lifespan.run_phase("startup")

    async def _stop(self) -> BaseException | None:
        await asyncio.gather(*self._tasks, return_exceptions=True)
        return await self._lifespan.run_phase("shutdown")

    def _start_task(self, exchange: Exchange, scope: Message) -> None:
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
