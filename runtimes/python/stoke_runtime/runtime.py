"""Serves Fission's runtime protocol, and manages the process from start-up to shutdown."""

from __future__ import annotations

import atexit
import contextlib
import gc
import inspect
import json
import os
import queue
import signal
import socket
import sys
import threading
from collections.abc import Iterable
from typing import Any, Callable, cast

from . import apps, background, environment, event_loop, loader, replace, request_log
from .errors import format_traceback, log_traceback, report_load_failure
from .plan import Plan
from .server import BACKGROUND_WORK_HEADER, WORKFLOW_HEADER, App, Environ, Server, StartResponse
from .signatures import Kind

Reply = tuple[str, str]  # an HTTP status line and a response body

# How long the function's background threads may keep the process alive after shutdown.
_LINGER_SECONDS = 5


class Runtime:
    """Serves the runtime protocol until a function is loaded, and then serves that function.

    The function is loaded on the main thread, because only that thread may set signal handlers.
    """

    def __init__(self) -> None:
        sample = os.path.join(os.path.dirname(__file__), "sample.py")
        # The sample function stands in for the real code until a function is loaded.
        self._code = loader.Code(sample, "stoke_sample.py")
        self._server = Server(self._serve_protocol, lambda e: apps.report_failure(e, self._code))
        self._adapter = apps.choose_adapter()
        self._is_claimed = False
        self._protocol_headers = [(BACKGROUND_WORK_HEADER, "true")]
        self._listener: socket.socket
        self._close_websockets: Callable[[], None] = lambda: None
        self._close_app: Callable[[], None] = lambda: None
        self._function_sigterm_handler: Any = None
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        # run() creates the wake-up pipe later, so that forked runtimes do not share the pipe.
        self._wakeup_read_fd = -1
        self._wakeup_write_fd = -1

    def warm_up(self) -> None:
        """Serves sample requests, so that the interpreter optimizes the runtime's bytecode.

        The fork server does this once, and every forked runtime inherits the optimized bytecode.
        """
        for _ in range(16):
            self._server.warm_up(b"GET /rehearse HTTP/1.1\r\nHost: runtime\r\n\r\n")

    def run(self, listener: socket.socket) -> None:
        """Serves requests until SIGTERM.

        Requests and background work then finish, the app shuts down, and the function's SIGTERM
        handler runs.
        """
        self._wakeup_read_fd, self._wakeup_write_fd = os.pipe()
        os.set_blocking(self._wakeup_write_fd, False)
        self._install_sigterm_handler()
        os.register_at_fork(after_in_child=self._restore_sigterm_handler)
        self._listener = listener
        self._server.start(listener)
        while job := self._next_job():
            job()
        self._close_websockets()
        self._server.stop()
        background.finish()
        self._close_app()
        if callable(self._function_sigterm_handler):
            self._function_sigterm_handler(signal.SIGTERM, None)

    def _next_job(self) -> Callable[[], None] | None:
        """Waits for the next job for the main thread. It returns None after SIGTERM.

        It waits on a pipe, because waiting on a lock would miss a signal that arrives just before
        the wait starts.
        """
        while self._jobs.empty():
            os.read(self._wakeup_read_fd, 64)
        return self._jobs.get()

    def _submit(self, job: Callable[[], None] | None) -> None:
        self._jobs.put(job)
        with contextlib.suppress(BlockingIOError):
            os.write(self._wakeup_write_fd, b"!")

    def _install_sigterm_handler(self) -> Any:
        """Installs the runtime's SIGTERM handler, and returns the previous handler."""
        signal.set_wakeup_fd(self._wakeup_write_fd, warn_on_full_buffer=False)
        return signal.signal(signal.SIGTERM, self._on_sigterm)

    def _restore_sigterm_handler(self) -> None:
        """Gives a process that the function forks the handling of SIGTERM that it expects."""
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, self._function_sigterm_handler or signal.SIG_DFL)

    def _on_sigterm(self, *_: object) -> None:
        self._submit(None)

    def _serve_protocol(self, environ: Environ, start: StartResponse) -> Iterable[bytes]:
        request = f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}"
        connection = environ["stoke.connection"]
        if request == "GET /healthz":
            status, text = "200 OK", ".".join(map(str, sys.version_info[:3]))
        elif not _is_local(connection):
            status, text = "403 Forbidden", "only its own fetcher loads this runtime"
        elif request in ("POST /v2/specialize", "POST /specialize"):
            # Version 1 of the protocol sends no body, and always puts the code at this path.
            load = json.loads(environ["wsgi.input"].read() or '{"filepath": "/userfunc/user"}')
            status, text = self._run_on_main_thread(lambda: self._specialize(load, connection))
        elif request in ("GET /rehearse", "POST /rehearse"):
            return self._load_sample()(environ, start)
        else:
            status, text = "503 Service Unavailable", "this runtime has no function yet"
        return apps.respond_with_text(start, status, text, self._protocol_headers)

    def _run_on_main_thread(self, work: Callable[[], Reply]) -> Reply:
        replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._submit(lambda: replies.put(work()))
        return replies.get()

    def _load_sample(self) -> App:
        """Loads the sample function, to warm up the loading code before a real caller waits."""
        return self._adapter.wrap(loader.load(self._code, {}).target, "")

    def _specialize(self, load_request: dict[str, Any], connection: socket.socket) -> Reply:
        """Loads the function. Every call after the first is refused with 409."""
        if self._is_claimed:
            return "409 Conflict", "this runtime already has a function"
        path = load_request["filepath"]
        if "plan" not in load_request and (os.path.isdir(path) or load_request.get("functionName")):
            return "428 Precondition Required", "python"
        self._is_claimed = True
        plan: Plan = load_request.get("plan", {})
        filename = load_request.get("filename") or "function.py"
        code = loader.Code(path, filename, plan.get("root", "."))
        try:
            if replacement := self._prepare_process(
                code, plan, load_request.get("variables") or {}
            ):
                replace.replace_with(replacement, self._listener, connection)
            background.log_error = lambda error: log_traceback(error, code)
            with self._adapter.loading_context():
                entry = loader.load(code, plan)
            app = self._to_wsgi_app(entry, code, load_request)
            os.environ.pop("FLASK_RUN_FROM_CLI", None)
            if "STOKE_INSPECT" in os.environ:
                from .debugger import open_debugger  # imported late to keep cold starts quick

                open_debugger(os.environ["STOKE_INSPECT"], code)
        except BaseException as error:
            return "500 Internal Server Error", report_load_failure(error, code)

        # If the function installed a SIGTERM handler, save it to run after requests have finished.
        previous_handler = self._install_sigterm_handler()
        if previous_handler != self._on_sigterm:
            self._function_sigterm_handler = previous_handler
        self._code = code
        self._server.app = app
        if "requiredProgram" in plan:
            return (
                "200 OK",
                f"{entry.description}, since {plan['requiredProgram']} is not installed",
            )
        return "200 OK", entry.description

    def _prepare_process(
        self, code: loader.Code, plan: Plan, variables: dict[str, str]
    ) -> list[str]:
        """Sets up the function's environment.

        If another program must serve the function, it returns that program's command line.
        """
        needs_restart = environment.set_variables(variables)
        if needs_restart or "interpreter" in plan:
            return replace.restart_command(plan)
        has_own_flask = False
        if os.path.isdir(code.path):
            has_own_flask = environment.enter_project(code.path, plan)
        else:
            environment.enter_single_file(code.path, code.filename)
            if "command" in plan:
                environment.share_stoke_module()
        if replace.needs_agent(plan):
            return replace.AGENT_COMMAND
        if has_own_flask:
            self._adapter = apps.choose_adapter()
        return []

    def _to_wsgi_app(self, entry: loader.Entry, code: loader.Code, request: dict[str, Any]) -> App:
        kind, target, _ = entry
        if kind is Kind.WSGI:
            return cast(App, target)
        if kind is Kind.WORKFLOW:
            from . import workflow_app

            self._protocol_headers.append((WORKFLOW_HEADER, "true"))
            return workflow_app.wrap(target, lambda error: format_traceback(error, code))
        if kind is Kind.LAMBDA:
            from . import aws_lambda

            name = request.get("FunctionMetadata", {}).get("name", "")
            return aws_lambda.wrap(target, name, request.get("timeoutSeconds", 60))
        if kind is Kind.PLAIN:
            if isinstance(self._adapter, apps.PlainAdapter):
                # Flask could not be imported at start-up, but the function's package may
                # include it. If so, the function is run inside a Flask app after all.
                self._adapter = apps.choose_adapter()
            if inspect.iscoroutinefunction(target):
                event_loop.started()  # tasks that were created at import time begin now
            return self._adapter.wrap(target, request.get("plan", {}).get("style", ""))

        from .asgi import AsgiBridge  # imported late because asyncio is slow to import

        if kind is Kind.REQUEST:
            from .fastapi_function import wrap

            target = wrap(target)
        bridge = AsgiBridge(target, lambda error: log_traceback(error, code))
        self._close_websockets = bridge.close_websockets
        self._close_app = bridge.close
        return bridge


def _is_local(connection: socket.socket) -> bool:
    """Reports whether a connection uses a Unix socket or comes from a loopback address.

    On Kubernetes, other pods can reach the runtime's port, and they must not be able to load code.
    """
    return connection.family == socket.AF_UNIX or connection.getpeername()[0].startswith("127.")


def listen() -> socket.socket:
    """Returns the inherited listener if there is one, and otherwise listens on $PORT or 8888."""
    fd = os.environ.pop("STOKE_LISTEN_FD", None)
    if fd:
        listener = socket.socket(fileno=int(fd))
        listener.set_inheritable(False)
        listener.setblocking(True)
        return listener
    return socket.create_server(("", int(os.environ.get("PORT", "8888"))), backlog=1024)


def _exit_now() -> None:
    atexit._run_exitfuncs()
    os._exit(0)


def main() -> None:
    request_log.install()
    # This variable makes Flask ignore app.run(), which would otherwise open a port and block.
    os.environ["FLASK_RUN_FROM_CLI"] = "true"
    runtime = Runtime()
    control_fd = os.environ.pop("STOKE_FORK_FD", None)
    if control_fd:
        from . import forks  # imported here because the module works only on Linux

        runtime.warm_up()
        clone_arguments = os.environ.pop("STOKE_FORK_CLONE")
        init_path = os.environ.pop("STOKE_FORK_INIT")
        forks.serve(int(control_fd), clone_arguments, init_path)
    # The objects imported so far are never freed, so the garbage collector need not scan them.
    gc.freeze()
    try:
        runtime.run(listen())
    finally:
        deadline = threading.Timer(_LINGER_SECONDS, _exit_now)
        deadline.daemon = True
        deadline.start()
