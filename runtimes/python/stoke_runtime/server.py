"""A WSGI server with a thread for each connection.

The server does little validation. Its only client is Stoke's router, which sends well-formed
HTTP/1.1 and limits request sizes and durations.

The standard library's WSGI server supports neither keep-alive nor chunked requests, and the
runtime cannot depend on a third-party server.
"""

from __future__ import annotations

import contextlib
import functools
import io
import socket
import sys
import threading
import time
from collections.abc import Iterable
from typing import Any, Callable
from urllib.parse import unquote

from . import background
from .bodies import Body
from .request_log import RequestScope

Environ = dict[str, Any]
Headers = list[tuple[str, str]]
StartResponse = Callable[..., Any]
App = Callable[[Environ, StartResponse], Iterable[bytes]]
# A callback that reports an application's error, and returns an app that sends the error response.
OnError = Callable[[BaseException], App]

# The fetcher sends this header to ask about background work.
BACKGROUND_WORK_HEADER = "X-Stoke-Background-Work"
_BACKGROUND_WORK_KEY = "HTTP_X_STOKE_BACKGROUND_WORK"
# This response header says that the loaded code is a workflow.
WORKFLOW_HEADER = "X-Stoke-Workflow"
# How many threads may wait for a connection. With two, the thread that gets a connection need not
# start another thread first, which would add half a millisecond to a cold start.
_MAX_ACCEPTING_THREADS = 2


class CallerDisconnectedError(Exception):
    """The response could not be sent, because the caller disconnected.

    A separate type distinguishes this from a ConnectionError that the application raises.
    """


class Server:
    def __init__(self, app: App, on_error: OnError) -> None:
        self.app = app
        self._on_error = on_error
        self._listener: socket.socket
        # This condition's lock guards the two counts below.
        self._connection_closed = threading.Condition()
        self._idle_connections: set[socket.socket] = set()
        self._open_connections = 0
        self._accepting_threads = 0
        self._is_stopping = False

    def start(self, listener: socket.socket) -> None:
        self._listener = listener
        self._start_accept_thread()

    def warm_up(self, request: bytes) -> None:
        """Serves one short request on the calling thread, and discards the response."""
        server_end, client_end = socket.socketpair()
        with server_end, client_end, server_end.makefile("rb") as reader:
            client_end.sendall(request)
            client_end.shutdown(socket.SHUT_WR)
            self._serve(server_end, reader)

    def stop(self) -> None:
        """Stops accepting requests, and waits until the requests in flight have been answered."""
        with self._connection_closed:
            self._is_stopping = True
            # Shut down only the reading side. A request that has already arrived on one of these
            # sockets can still be read and answered.
            for sock in (self._listener, *self._idle_connections):
                with contextlib.suppress(OSError):
                    sock.shutdown(socket.SHUT_RD)
            self._connection_closed.wait_for(lambda: self._open_connections == 0)

    def _start_accept_thread(self) -> None:
        threading.Thread(target=self._accept_and_serve, daemon=True).start()

    def _accept_and_serve(self) -> None:
        """Serves one connection after another, until enough other threads are waiting for one."""
        while connection := self._accept():
            self._serve_and_close(connection)

    def _accept(self) -> socket.socket | None:
        """Waits for a connection. It returns None if this thread is no longer needed."""
        with self._connection_closed:
            if self._accepting_threads >= _MAX_ACCEPTING_THREADS:
                return None
            self._accepting_threads += 1
        while True:
            try:
                connection, _ = self._listener.accept()
                break
            except OSError:
                if self._is_stopping:
                    return None
                time.sleep(0.05)  # the process has probably run out of file descriptors
        with self._connection_closed:
            self._accepting_threads -= 1
            self._open_connections += 1
        return connection

    def _serve_and_close(self, connection: socket.socket) -> None:
        try:
            if self._accepting_threads == 0:
                self._start_accept_thread()
            with connection, connection.makefile("rb") as reader:
                self._serve(connection, reader)
        except (ConnectionError, CallerDisconnectedError):
            pass
        finally:
            with self._connection_closed:
                self._open_connections -= 1
                self._connection_closed.notify()

    def _serve(self, connection: socket.socket, reader: io.BufferedReader) -> None:
        if connection.family != socket.AF_UNIX:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            self._idle_connections.add(connection)
            try:
                line = b"" if self._is_stopping else reader.readline()
            finally:
                self._idle_connections.discard(connection)
            if not line:
                return
            environ, body = _read_request(line, reader)
            environ["stoke.connection"] = connection
            environ["stoke.reader"] = reader
            app = _report_background_work if _BACKGROUND_WORK_KEY in environ else self.app
            with RequestScope(environ.get("HTTP_X_FISSION_REQUEST_ID", "")):
                can_reuse = _Response(connection, environ).run(app, self._on_error)
            if not can_reuse:
                return
            body.discard()


def _report_background_work(_: Environ, start: StartResponse) -> Iterable[bytes]:
    """Sends the response's headers at once, and ends the response when the work has ended."""
    start("200 OK", [])
    yield b""
    background.wait()


@functools.lru_cache(maxsize=128)
def _environ_key(header: str) -> str:
    """Returns a header's key in the WSGI environ, or "" if the header must be dropped.

    A header such as X_User is dropped, because it would have the same key as X-User and could
    impersonate that header. Route parameters are exempt, since their names may have underscores.
    """
    key = header.upper().replace("-", "_")
    if "_" in header and not key.startswith("X_FISSION_PARAMS_"):
        return ""
    return key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else "HTTP_" + key


def _read_request(line: bytes, reader: io.BufferedReader) -> tuple[Environ, Body]:
    method, target, protocol = line.decode("latin-1").rstrip("\r\n").split(" ")
    path, _, query = target.partition("?")
    headers: Headers = []
    environ: Environ = {"stoke.headers": headers}
    while (header := reader.readline()) not in (b"\r\n", b""):
        name, _, value = header.decode("latin-1").partition(":")
        key = _environ_key(name)
        if not key:
            continue
        value = value.strip(" \t\r\n")
        headers.append((name, value))
        if key in environ:
            value = environ[key] + ("; " if key == "HTTP_COOKIE" else ", ") + value
        environ[key] = value

    is_chunked = "HTTP_TRANSFER_ENCODING" in environ
    body = Body(reader, None if is_chunked else int(environ.get("CONTENT_LENGTH", 0)))
    scheme = "https" if environ.get("HTTP_X_FORWARDED_PROTO") == "https" else "http"
    environ.update(
        {
            "REQUEST_METHOD": method,
            "REQUEST_URI": target,
            "SCRIPT_NAME": unquote(environ.get("HTTP_X_STOKE_PREFIX", ""), "latin-1"),
            "PATH_INFO": unquote(path, "latin-1"),
            "QUERY_STRING": query,
            "SERVER_NAME": "localhost",
            "SERVER_PORT": "8888",
            "SERVER_PROTOCOL": protocol,
            "REMOTE_ADDR": environ.get("HTTP_X_FORWARDED_FOR", "").partition(",")[0],
            "wsgi.version": (1, 0),
            "wsgi.url_scheme": scheme,
            "wsgi.input": io.BufferedReader(body),
            "wsgi.input_terminated": True,
            "wsgi.errors": sys.stderr,
            "wsgi.multithread": True,
            "wsgi.multiprocess": True,
            "wsgi.run_once": False,
        }
    )
    return environ, body


class _Response:
    """Writes one response. The status line and headers are sent with the body's first chunk."""

    def __init__(self, connection: socket.socket, environ: Environ) -> None:
        self._connection = connection
        self._environ = environ
        self._head = b""
        self._omits_body = False
        self._has_length = False
        self._is_chunked = False
        self._has_started = False

    def run(self, app: App, on_error: OnError) -> bool:
        """Sends the application's response. Returns whether the connection can be reused."""
        try:
            self._send(app)
        except CallerDisconnectedError:
            return False
        except BaseException as error:  # this includes SystemExit, which would end the thread
            error_app = on_error(error)
            if self._has_started:
                # Close the connection, so that the caller sees that the response is incomplete.
                return False
            self._send(error_app)
        return self._environ.get("HTTP_CONNECTION") != "close"

    def _send(self, app: App) -> None:
        chunks = app(self._environ, self._start)
        try:
            if isinstance(chunks, list) and not self._has_length and not self._omits_body:
                self._head += b"Content-Length: %d\r\n" % sum(map(len, chunks))
                self._has_length = True
            for chunk in chunks:
                if self._omits_body:
                    break
                self._write(chunk)
            self._write(b"", last=True)
        finally:
            if close := getattr(chunks, "close", None):
                close()

    def _start(
        self, status: str, headers: Headers, exc_info: Any = None
    ) -> Callable[[bytes], None]:
        if self._has_started:
            # The headers have already been sent, so the response can only be aborted.
            raise exc_info[1] if exc_info else RuntimeError("the response has begun already")
        text = f"HTTP/1.1 {status}\r\n"
        line_count = 1
        self._has_length = False
        for name, value in headers:
            lower_name = name.lower()
            # This server chooses the transfer encoding. An application that proxies another
            # server's response may pass that server's Transfer-Encoding header, which is dropped.
            if lower_name == "transfer-encoding":
                continue
            text = f"{text}{name}: {value}\r\n"
            line_count += 1
            self._has_length |= lower_name == "content-length"
        if not text.count("\n") == text.count("\r") == line_count:
            raise ValueError("a response header cannot hold a line break")
        try:
            self._head = text.encode("latin-1")
        except UnicodeEncodeError:
            self._head = text.encode()
        is_head_request = self._environ["REQUEST_METHOD"] == "HEAD"
        self._omits_body = is_head_request or status[:3] in ("204", "304")
        return self._write

    def _write(self, data: bytes, last: bool = False) -> None:
        head = self._head
        self._head = b""
        if head:
            self._is_chunked = not self._has_length and not self._omits_body
            head += b"Transfer-Encoding: chunked\r\n\r\n" if self._is_chunked else b"\r\n"
        if self._is_chunked and (data or last):
            data = b"%x\r\n%b\r\n" % (len(data), data)
        if head or data:
            self._has_started = True
            try:
                self._connection.sendall(head + data)
            except OSError as error:
                raise CallerDisconnectedError from error
