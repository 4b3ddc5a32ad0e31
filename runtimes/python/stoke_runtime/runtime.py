"""Fission's runtime protocol, and the life of the process."""

from __future__ import annotations

import atexit
import contextlib
import gc
import json
import os
import queue
import signal
import socket
import sys
import threading
from collections.abc import Iterable
from typing import Any, Callable, cast

from . import apps, loader, marks
from .errors import explain_load_failure, log_trace
from .package import prefer_own_flask
from .server import App, Environ, Server, StartResponse
from .signatures import Kind

Answer = tuple[str, str]  # a status and a text

# How long threads that the function started may go on once it has been told to stop.
_LINGER_SECONDS = 5


class Runtime:
    """Answers the protocol until it has a function, and then sends it everything.

    Code is loaded on the main thread, the only one that may set signal handlers.
    """

    def __init__(self) -> None:
        sample = os.path.join(os.path.dirname(__file__), "sample.py")
        self._code = loader.Code(sample, "stoke_sample.py")  # until there is a function
        self._server = Server(self._protocol, lambda e: apps.failure(e, self._code))
        self._adapter = apps.choose()
        self._claimed = False
        self._close_app: Callable[[], None] = lambda: None
        self._own_handler: Any = None
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._woken = self._wake = -1  # until it runs, since copies must share no descriptor

    def rehearse(self) -> None:
        """Has the interpreter specialize its bytecode once, for every copy."""
        for _ in range(16):
            self._server.rehearse(b"GET /rehearse HTTP/1.1\r\nHost: runtime\r\n\r\n")

    def run(self, listener: socket.socket) -> None:
        """Serves until SIGTERM. Requests finish, then the function's handlers run."""
        self._woken, self._wake = os.pipe()
        os.set_blocking(self._wake, False)
        self._catch_sigterm()
        self._server.start(listener)
        while job := self._next_job():
            job()
        self._server.stop()
        self._close_app()
        if callable(self._own_handler):
            self._own_handler(signal.SIGTERM, None)

    def _next_job(self) -> Callable[[], None] | None:
        """Waits on a pipe, since a wait on a lock misses a signal that comes just before it."""
        while self._jobs.empty():
            os.read(self._woken, 64)
        return self._jobs.get()

    def _submit(self, job: Callable[[], None] | None) -> None:
        self._jobs.put(job)
        with contextlib.suppress(BlockingIOError):
            os.write(self._wake, b"!")

    def _catch_sigterm(self) -> Any:
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        return signal.signal(signal.SIGTERM, self._on_sigterm)

    def _on_sigterm(self, *_: object) -> None:
        self._submit(None)

    def _protocol(self, environ: Environ, start: StartResponse) -> Iterable[bytes]:
        request = f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}"
        if request == "GET /healthz":
            status, text = "200 OK", ""
        elif not _is_local(environ["stoke.connection"]):
            status, text = "403 Forbidden", "only its own fetcher loads this runtime"
        elif request == "POST /v2/specialize":
            order = json.load(environ["wsgi.input"])
            status, text = self._on_main_thread(lambda: self._specialize(order))
        elif request == "POST /specialize":
            order = {"filepath": "/userfunc/user"}
            status, text = self._on_main_thread(lambda: self._specialize(order))
        elif request in ("GET /rehearse", "POST /rehearse"):
            return self._rehearsal()(environ, start)
        else:
            status, text = "503 Service Unavailable", "this runtime has no function yet"
        return apps.respond(start, status, text)

    def _on_main_thread(self, work: Callable[[], Answer]) -> Answer:
        answers: queue.SimpleQueue[Answer] = queue.SimpleQueue()
        self._submit(lambda: answers.put(work()))
        return answers.get()

    def _rehearsal(self) -> App:
        """Runs what a load runs, so that it is warm before a caller waits for it."""
        return self._adapter.wrap(loader.load(self._code, "").target)

    def _specialize(self, order: dict[str, Any]) -> Answer:
        if self._claimed:
            return "409 Conflict", "this runtime already has a function"
        self._claimed = True
        os.environ.update(order.get("variables") or {})
        code = loader.Code(order["filepath"], order.get("filename") or "function.py")
        try:
            if prefer_own_flask(code.path):
                sys.path.insert(0, code.path)
                self._adapter = apps.choose()
            with self._adapter.loading():
                entry = loader.load(code, order.get("functionName") or "")
            app = self._adapt(entry, code)
        except BaseException as error:
            return "500 Internal Server Error", explain_load_failure(error, code)

        replaced = self._catch_sigterm()
        if replaced != self._on_sigterm:
            self._own_handler = replaced
        self._code = code
        self._server.app = app
        return "200 OK", ""

    def _adapt(self, entry: loader.Entry, code: loader.Code) -> App:
        kind, target = entry
        if kind is Kind.WSGI:
            return cast(App, target)
        if kind is Kind.PLAIN:
            if isinstance(self._adapter, apps.Plain):
                self._adapter = apps.choose()  # the package may bring Flask
            return self._adapter.wrap(target)

        from .asgi import Bridge  # asyncio is slow to import

        if kind is Kind.REQUEST:
            from .fastapi_function import wrap

            target = wrap(target)
        bridge = Bridge(target, lambda error: log_trace(error, code))
        self._close_app = bridge.close
        return bridge


def _is_local(connection: socket.socket) -> bool:
    """In a pod, others can reach the port."""
    return connection.family == socket.AF_UNIX or connection.getpeername()[0].startswith("127.")


def listen() -> socket.socket:
    if fd := os.environ.pop("STOKE_LISTEN_FD", None):
        listener = socket.socket(fileno=int(fd))
        listener.set_inheritable(False)
        listener.setblocking(True)
        return listener
    return socket.create_server(("", int(os.environ.get("PORT", "8888"))), backlog=1024)


def _exit_now() -> None:
    atexit._run_exitfuncs()
    os._exit(0)


def main() -> None:
    marks.install()
    os.environ["FLASK_RUN_FROM_CLI"] = "true"  # or a bare app.run() would take a port and block
    runtime = Runtime()
    if control := os.environ.pop("STOKE_FORK_FD", None):
        from . import forks  # needs Linux

        runtime.rehearse()
        clone, init = os.environ.pop("STOKE_FORK_CLONE"), os.environ.pop("STOKE_FORK_INIT")
        forks.serve(int(control), clone, init)
    gc.freeze()  # what is imported by now lives for ever, and need not be searched for cycles
    try:
        runtime.run(listen())
    finally:
        deadline = threading.Timer(_LINGER_SECONDS, _exit_now)
        deadline.daemon = True
        deadline.start()
