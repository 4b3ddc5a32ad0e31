"""A WSGI server with a thread for each connection.

Its only client is Stoke's router, which sends well-formed HTTP/1.1 and bounds
sizes and times. The standard library's servers have neither keep-alive with
WSGI nor chunked requests, and the runtime may not install another.
"""

from __future__ import annotations

import contextlib
import io
import socket
import sys
import threading
import time
from collections.abc import Iterable
from typing import Any, Callable
from urllib.parse import unquote

from .bodies import Body

Environ = dict[str, Any]
Headers = list[tuple[str, str]]
StartResponse = Callable[..., Any]
App = Callable[[Environ, StartResponse], Iterable[bytes]]
# Reports an application's error, and returns what answers in its place.
OnError = Callable[[BaseException], App]


class CallerGoneError(Exception):
    """A failed write, as opposed to a ConnectionError of the application's own."""


class Server:
    def __init__(self, listener: socket.socket, app: App, on_error: OnError) -> None:
        self.app = app
        self._on_error = on_error
        self._listener = listener
        self._changed = threading.Condition()
        self._idle: set[socket.socket] = set()
        self._open = 0
        self._stopping = False

    def start(self) -> None:
        self._spawn()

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
            if not _Response(connection, environ).run(self.app, self._on_error):
                return
            body.discard()


def _read_request(line: bytes, reader: io.BufferedReader) -> tuple[Environ, Body]:
    method, target, protocol = line.decode("latin-1").rstrip("\r\n").split(" ")
    path, _, query = target.partition("?")
    headers: Headers = []
    environ: Environ = {"stoke.headers": headers}
    while (header := reader.readline()) not in (b"\r\n", b""):
        name, _, value = header.decode("latin-1").partition(":")
        key, value = name.upper().replace("-", "_"), value.strip(" \t\r\n")
        if "_" in name and not key.startswith("X_FISSION_PARAMS_"):
            continue  # it could pass for the header with hyphens
        headers.append((name, value))
        if key not in ("CONTENT_TYPE", "CONTENT_LENGTH"):
            key = "HTTP_" + key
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
        self, status: str, headers: Headers, _exc_info: object = None
    ) -> Callable[[bytes], None]:
        # Framing is the server's business, even if the application relays another's headers.
        headers = [header for header in headers if header[0].lower() != "transfer-encoding"]
        lines = [f"HTTP/1.1 {status}", *(f"{name}: {value}" for name, value in headers)]
        if any("\n" in line or "\r" in line for line in lines):
            raise ValueError("a response header cannot hold a line break")
        text = "\r\n".join(lines) + "\r\n"
        try:
            self._head = text.encode("latin-1")
        except UnicodeEncodeError:
            self._head = text.encode()
        self._sized = any(name.lower() == "content-length" for name, _ in headers)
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
