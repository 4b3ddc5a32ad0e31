"""Makes a WSGI application of an ASGI one, which runs on one event loop."""

from __future__ import annotations

import asyncio
import contextlib
import sys
import threading
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar
from urllib.parse import unquote

from .apps import respond
from .exchange import Application, Exchange, Log, Message
from .lifespan import Lifespan
from .server import Environ, StartResponse

_T = TypeVar("_T")


class Bridge:
    def __init__(self, app: Application, log: Log) -> None:
        """Starts the application, and raises what its startup does."""
        self._app = app
        self._log = log
        self._state: dict[str, Any] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._path_has_root = not _has_old_starlette()
        # Before 3.10, a lock or queue that the module made belongs to this thread's loop.
        old = sys.version_info < (3, 10)
        self._loop = asyncio.get_event_loop() if old else asyncio.new_event_loop()
        threading.Thread(target=self._run_loop, daemon=True).start()
        if error := self._wait(self._start()):
            raise error

    def __call__(self, environ: Environ, start: StartResponse) -> Iterable[bytes]:
        if "HTTP_UPGRADE" in environ:
            return respond(start, "501 Not Implemented", "Python functions cannot take WebSockets")
        exchange = Exchange(environ, self._loop, self._log)
        self._loop.call_soon_threadsafe(self._spawn, exchange, self._scope(environ))
        return exchange.respond(start)

    def close(self) -> None:
        """Waits for what requests left running, and shuts the application down."""
        if error := self._wait(self._stop()):
            self._log(error)

    def _run_loop(self) -> None:
        asyncio.set_event_loop(self._loop)
        while True:
            with contextlib.suppress(SystemExit):  # from a task that the application started
                self._loop.run_forever()

    def _wait(self, work: Coroutine[Any, Any, _T]) -> _T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self) -> BaseException | None:
        self._lifespan = Lifespan(self._app, self._state)
        return await self._lifespan.step("startup")

    async def _stop(self) -> BaseException | None:
        await asyncio.gather(*self._tasks, return_exceptions=True)
        return await self._lifespan.step("shutdown")

    def _spawn(self, exchange: Exchange, scope: Message) -> None:
        task = self._loop.create_task(exchange.run(self._app, scope))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _scope(self, environ: Environ) -> Message:
        prefix = environ.get("HTTP_X_STOKE_PREFIX", "")
        path = (prefix if self._path_has_root else "") + environ["REQUEST_URI"].partition("?")[0]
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
    """ASGI's path begins with root_path, but Starlette before 0.33 wants only the rest."""
    version = getattr(sys.modules.get("starlette"), "__version__", "")
    return version.startswith("0.") and int(version.split(".")[1]) < 33
