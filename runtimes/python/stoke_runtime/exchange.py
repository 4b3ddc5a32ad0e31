"""Passes one ASGI request's messages between the event loop and the connection's thread."""

from __future__ import annotations

import asyncio
import contextlib
import queue
import socket
from collections.abc import Awaitable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

from .apps import status_line
from .server import CallerDisconnectedError, Environ, StartResponse

Message = dict[str, Any]
Application = Callable[[Message, Any, Any], Awaitable[None]]
Log = Callable[[BaseException], object]

# Request bodies are read on this separate thread pool. The event loop's default executor has few
# threads, and slow uploads would occupy the threads that the application needs.
_BODY_READERS = ThreadPoolExecutor(max_workers=4096)


class DisconnectedError(OSError):
    """The error that the ASGI `send` callable raises after the caller has disconnected."""


class Exchange:
    """One request to an ASGI application, and its response.

    `respond` runs on the connection's thread. `run`, and the `send` and `receive` callables that
    the application gets, run on the event loop.
    """

    def __init__(self, environ: Environ, loop: asyncio.AbstractEventLoop, log: Log) -> None:
        self._environ = environ
        self._loop = loop
        self._log = log
        self._outbox: queue.SimpleQueue[Message | BaseException] = queue.SimpleQueue()
        is_chunked = "HTTP_TRANSFER_ENCODING" in environ
        self._unread_bytes = float("inf") if is_chunked else int(environ.get("CONTENT_LENGTH", 0))
        self._is_body_received = False
        self._pending_read: asyncio.Future[bytes | None] | None = None
        self._pending_write: asyncio.Future[None] | None = None
        self._watched_socket: socket.socket | None = None
        self._ended: asyncio.Future[None] = loop.create_future()
        self._is_response_complete = False

    def respond(self, start: StartResponse) -> Iterator[bytes]:
        """Yields the messages that the application sends, as a WSGI response body."""
        try:
            message = self._next_message("http.response.start")
            headers = [
                (name.decode("latin-1"), value.decode("latin-1"))
                for name, value in message.get("headers", ())
            ]
            start(status_line(message["status"]), headers)
            if all(name.lower() != "content-length" for name, _ in headers):
                # Send the headers of a streamed response now, without waiting for its first chunk.
                yield b""
            while True:
                message = self._next_message("http.response.body")
                yield bytes(message.get("body", b""))
                if not message.get("more_body"):
                    return
                self._loop.call_soon_threadsafe(self._on_written)
        finally:
            self._loop.call_soon_threadsafe(self._end)

    def _next_message(self, expected: str) -> Message:
        message = self._outbox.get()
        if isinstance(message, BaseException):
            raise message
        if message["type"] != expected:
            raise RuntimeError(f"the app sent {message['type']} where {expected} was expected")
        return message

    async def run(self, app: Application, scope: Message) -> None:
        try:
            await app(scope, self._receive, self._send)
        except BaseException as error:  # this includes SystemExit, which would stop the event loop
            if not self._is_response_complete and not self._ended.done():
                self._outbox.put(error)
            elif not is_disconnect(error):
                self._log(error)
        if not self._is_response_complete:
            error_type = CallerDisconnectedError if self._ended.done() else RuntimeError
            self._outbox.put(error_type("the app returned before it had sent a whole response"))

    async def _send(self, message: Message) -> None:
        if not message.get("more_body"):
            if message["type"] == "http.response.body":
                self._is_response_complete = True
            self._outbox.put(message)
            return
        if self._ended.done():
            raise DisconnectedError("the caller has gone")
        self._pending_write = self._loop.create_future()
        self._outbox.put(message)
        await self._pending_write

    def _on_written(self) -> None:
        if self._pending_write and not self._pending_write.done():
            self._pending_write.set_result(None)

    async def _receive(self) -> Message:
        if self._ended.done():
            return {"type": "http.disconnect"}
        if not self._is_body_received:
            data = await self._read() if self._unread_bytes else b""
            if data is not None:
                self._unread_bytes = self._unread_bytes - len(data) if data else 0
                self._is_body_received = not self._unread_bytes
                return {
                    "type": "http.request",
                    "body": data,
                    "more_body": not self._is_body_received,
                }
            self._end()
        self._watch_for_disconnect()
        await asyncio.shield(self._ended)
        return {"type": "http.disconnect"}

    async def _read(self) -> bytes | None:
        """Returns the next bytes of the request's body, or None if the connection failed.

        If the calling task is cancelled, the read continues, and the next call returns its bytes.
        """
        reading = self._pending_read or self._loop.run_in_executor(
            _BODY_READERS, self._read_blocking
        )
        self._pending_read = reading
        data = await asyncio.shield(reading)
        if self._pending_read is not reading:  # another task has consumed this data
            return await self._read()
        self._pending_read = None
        return data

    def _read_blocking(self) -> bytes | None:
        try:
            return bytes(self._environ["wsgi.input"].read1(1 << 16))
        except (OSError, ValueError):
            return None

    def _watch_for_disconnect(self) -> None:
        """Starts watching the connection, and ends the exchange if the router closes it.

        After the request's body, the router sends nothing until it has the whole response.
        A connection that becomes readable before then has therefore been closed.
        """
        if self._watched_socket or self._ended.done():
            return
        try:
            # Watch a duplicate, because the connection's thread may close the original at any time.
            watched = self._environ["stoke.connection"].dup()
            self._watched_socket = watched
            self._loop.add_reader(watched, self._on_readable, watched)
        except OSError:
            self._end()

    def _on_readable(self, watched: socket.socket) -> None:
        self._loop.remove_reader(watched)
        with contextlib.suppress(OSError):
            if watched.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT):
                # The connection is still open. The router has received a whole response of known
                # length, and these bytes are its next request.
                return
        self._end()

    def _end(self) -> None:
        if self._ended.done():
            return
        self._ended.set_result(None)
        self._on_written()
        if self._watched_socket:
            self._loop.remove_reader(self._watched_socket)
            self._watched_socket.close()


def is_disconnect(error: BaseException) -> bool:
    if grouped := getattr(error, "exceptions", None):
        return all(map(is_disconnect, grouped))
    is_starlettes = type(error).__name__ in ("ClientDisconnect", "WebSocketDisconnect")
    return isinstance(error, DisconnectedError) or is_starlettes
