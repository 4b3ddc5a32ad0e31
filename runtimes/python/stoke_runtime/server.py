"""A WSGI server with a thread for each connection.

Its only client is Stoke's router, which sends well-formed HTTP/1.1 and bounds
sizes and times. The standard library's servers have neither keep-alive with
WSGI nor chunked requests, and the runtime may not install another.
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

from .bodies import Body
from .marks import Request

Environ = dict[str, Any]
Headers = list[tuple[str, str]]
StartResponse = Callable[..., Any]
App = Callable[[Environ, StartResponse], Iterable[bytes]]
# Reports an application's error, and returns what answers in its place.
OnError = Callable[[BaseException], App]


class CallerGoneError(Exception):
    """A failed write, as opposed to a ConnectionError of the application's own."""


class Server:
    def __init__(self, app: App, on_error: OnError) -> None:
        self.app = app
        self._on_error = on_error
        self._listener: socket.socket
        self._changed = threading.Condition()
        self._idle: set[socket.socket] = set()
        self._open = 0
        self._stopping = False

    def start(self, listener: socket.socket) -> None:
        self._listener = listener
        self._spawn()

    def rehearse(self, request: bytes) -> None:
        """Answers a short request on this thread, and drops the answer."""
        ours, theirs = socket.socketpair()
        with ours, theirs, ours.makefile("rb") as reader:
            theirs.sendall(request)
            theirs.shutdown(socket.SHUT_WR)
            self._serve(ours, reader)

    def stop(self) -> None:
        """Takes no more requests, and returns when those in flight are answered."""
        with self._changed:
            self._stopping = True
            # What has arrived on these can still be read, and is answered.
            for sock in (self._listener, *self._idle):
                with contextlib.suppress(OSError):
                    sock.shutdown(socket.SHUT_RD)
            self._changed.wait_for(lambda: self._open == 0)

    def _spawn(self) -> None:
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        """Serves one connection, having left another thread waiting for the next."""
        while True:
            try:
                connection, _ = self._listener.accept()
                break
            except OSError:
                if self._stopping:
                    return
                time.sleep(0.05)  # out of descriptors, most likely
        with self._changed:
            self._open += 1
        try:
            self._spawn()
            with connection, connection.makefile("rb") as reader:
                self._serve(connection, reader)
        except (ConnectionError, CallerGoneError):
            pass
        finally:
            with self._changed:
                self._open -= 1
                self._changed.notify()

    def _serve(self, connection: socket.socket, reader: io.BufferedReader) -> None:
        if connection.family != socket.AF_UNIX:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            self._idle.add(connection)
            try:
                line = b"" if self._stopping else reader.readline()
            finally:
                self._idle.discard(connection)
            if not line:
                return
            environ, body = _read_request(line, reader)
            environ["stoke.connection"] = connection
            with Request(environ.get("HTTP_X_FISSION_REQUEST_ID", "")):
                if not _Response(connection, environ).run(self.app, self._on_error):
                    return
            body.discard()


@functools.lru_cache(maxsize=128)
def _key_of(header: str) -> str:
    """Returns a header's key in the environ, or nothing if it could pass for one with hyphens."""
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
        if not (key := _key_of(name)):
            continue
        value = value.strip(" \t\r\n")
        headers.append((name, value))
        if key in environ:
            value = environ[key] + ("; " if key == "HTTP_COOKIE" else ", ") + value
        environ[key] = value

    chunked = "HTTP_TRANSFER_ENCODING" in environ
    body = Body(reader, None if chunked else int(environ.get("CONTENT_LENGTH", 0)))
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
            "wsgi.url_scheme": "https"
            if environ.get("HTTP_X_FORWARDED_PROTO") == "https"
            else "http",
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
    """One response. Its head is held back to go out with the first of its body."""

    def __init__(self, connection: socket.socket, environ: Environ) -> None:
        self._connection = connection
        self._environ = environ
        self._head = b""
        self._bodiless = False
        self._sized = False
        self._chunked = False
        self._begun = False

    def run(self, app: App, on_error: OnError) -> bool:
        """Sends the application's answer. Returns whether the connection can be reused."""
        try:
            self._send(app)
        except CallerGoneError:
            return False
        except BaseException as error:  # sys.exit() too, which would only end this thread
            substitute = on_error(error)
            if self._begun:
                return False  # so that the caller cannot take a part for the whole
            self._send(substitute)
        return self._environ.get("HTTP_CONNECTION") != "close"

    def _send(self, app: App) -> None:
        chunks = app(self._environ, self._start)
        try:
            if isinstance(chunks, list) and not self._sized and not self._bodiless:
                self._head += b"Content-Length: %d\r\n" % sum(map(len, chunks))
                self._sized = True
            for chunk in chunks:
                if self._bodiless:
                    break
                self._write(chunk)
            self._write(b"", last=True)
        finally:
            if close := getattr(chunks, "close", None):
                close()

    def _start(
        self, status: str, headers: Headers, exc_info: Any = None
    ) -> Callable[[bytes], None]:
        if self._begun:  # the caller has a head already, so the response can only be broken off
            raise exc_info[1] if exc_info else RuntimeError("the response has begun already")
        text, self._sized = f"HTTP/1.1 {status}\r\n", False
        lines = 1
        for name, value in headers:
            # Framing is the server's business, even if the application relays another's headers.
            if (lower := name.lower()) != "transfer-encoding":
                text, lines = f"{text}{name}: {value}\r\n", lines + 1
                self._sized |= lower == "content-length"
        if not text.count("\n") == text.count("\r") == lines:
            raise ValueError("a response header cannot hold a line break")
        try:
            self._head = text.encode("latin-1")
        except UnicodeEncodeError:
            self._head = text.encode()
        self._bodiless = self._environ["REQUEST_METHOD"] == "HEAD" or status[:3] in ("204", "304")
        return self._write

    def _write(self, data: bytes, last: bool = False) -> None:
        head, self._head = self._head, b""
        if head:
            self._chunked = not self._sized and not self._bodiless
            head += b"Transfer-Encoding: chunked\r\n\r\n" if self._chunked else b"\r\n"
        if self._chunked and (data or last):
            data = b"%x\r\n%b\r\n" % (len(data), data)
        if head or data:
            self._begun = True
            try:
                self._connection.sendall(head + data)
            except OSError as error:
                raise CallerGoneError from error
