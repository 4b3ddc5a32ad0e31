"""One ASGI request, between the event loop and the thread that has its connection."""

from __future__ import annotations

import asyncio
import contextlib
import queue
import socket
from collections.abc import Awaitable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

from .apps import status_line
from .server import CallerGoneError, Environ, StartResponse

Message = dict[str, Any]
Application = Callable[[Message, Any, Any], Awaitable[None]]
Log = Callable[[BaseException], object]

# Not the loop's own executor, whose few threads slow uploads would keep from the application.
_READERS = ThreadPoolExecutor(max_workers=4096)


class _DisconnectedError(OSError):
    """What send raises once the caller has gone."""


class Exchange:
    """`respond` runs on the connection's thread, and all else on the loop."""

    def __init__(self, environ: Environ, loop: asyncio.AbstractEventLoop, log: Log) -> None:
        self._environ = environ
        self._loop = loop
        self._log = log
        self._outbox: queue.SimpleQueue[Message | BaseException] = queue.SimpleQueue()
        chunked = "HTTP_TRANSFER_ENCODING" in environ
        self._unread = float("inf") if chunked else int(environ.get("CONTENT_LENGTH", 0))
        self._received = False
        self._reading: asyncio.Future[bytes | None] | None = None
        self._writing: asyncio.Future[None] | None = None
        self._watched: socket.socket | None = None
        self._over: asyncio.Future[None] = loop.create_future()
        self._complete = False

    def respond(self, start: StartResponse) -> Iterator[bytes]:
        try:
            message = self._next("http.response.start")
            headers = [
                (name.decode("latin-1"), value.decode("latin-1"))
                for name, value in message.get("headers", ())
            ]
            start(status_line(message["status"]), headers)
            if all(name.lower() != "content-length" for name, _ in headers):
                yield b""  # a stream's head does not wait for its first piece
            while True:
                message = self._next("http.response.body")
                yield bytes(message.get("body", b""))
                if not message.get("more_body"):
                    return
                self._loop.call_soon_threadsafe(self._written)
        finally:
            self._loop.call_soon_threadsafe(self._end)

    def _next(self, expected: str) -> Message:
        message = self._outbox.get()
        if isinstance(message, BaseException):
            raise message
        if message["type"] != expected:
            raise RuntimeError(f"the app sent {message['type']} where {expected} was due")
        return message

    async def run(self, app: Application, scope: Message) -> None:
        try:
            await app(scope, self._receive, self._send)
        except BaseException as error:  # sys.exit() too, which would stop the loop
            if not self._complete and not self._over.done():
                self._outbox.put(error)
            elif not _is_disconnect(error):
                self._log(error)
        if not self._complete:
            kind = CallerGoneError if self._over.done() else RuntimeError
            self._outbox.put(kind("the app returned before it had sent a whole response"))

    async def _send(self, message: Message) -> None:
        if not message.get("more_body"):
            self._complete = self._complete or message["type"] == "http.response.body"
            self._outbox.put(message)
            return
        if self._over.done():
            raise _DisconnectedError("the caller has gone")
        self._writing = self._loop.create_future()
        self._outbox.put(message)
        await self._writing

    def _written(self) -> None:
        if self._writing and not self._writing.done():
            self._writing.set_result(None)

    async def _receive(self) -> Message:
        if self._over.done():
            return {"type": "http.disconnect"}
        if not self._received:
            data = await self._read() if self._unread else b""
            if data is not None:
                self._unread = self._unread - len(data) if data else 0
                self._received = not self._unread
                return {"type": "http.request", "body": data, "more_body": not self._received}
            self._end()
        self._watch()
        await asyncio.shield(self._over)
        return {"type": "http.disconnect"}

    async def _read(self) -> bytes | None:
        """A read outlives a caller that is cancelled, so that the next gets its bytes."""
        reading = self._reading or self._loop.run_in_executor(_READERS, self._read_blocking)
        self._reading = reading
        data = await asyncio.shield(reading)
        if self._reading is not reading:  # another task has taken these
            return await self._read()
        self._reading = None
        return data

    def _read_blocking(self) -> bytes | None:
        try:
            return bytes(self._environ["wsgi.input"].read1(1 << 16))
        except (OSError, ValueError):
            return None

    def _watch(self) -> None:
        """After the body, the router sends nothing until it has the answer or has given up."""
        if self._watched or self._over.done():
            return
        try:
            # A copy, since the connection's thread closes its own when it likes.
            self._watched = watched = self._environ["stoke.connection"].dup()
            self._loop.add_reader(watched, self._on_readable, watched)
        except OSError:
            self._end()

    def _on_readable(self, watched: socket.socket) -> None:
        self._loop.remove_reader(watched)
        with contextlib.suppress(OSError):
            if watched.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT):
                return  # the next request, after an answer whose length was known
        self._end()

    def _end(self) -> None:
        if self._over.done():
            return
        self._over.set_result(None)
        self._written()
        if self._watched:
            self._loop.remove_reader(self._watched)
            self._watched.close()


def _is_disconnect(error: BaseException) -> bool:
    if grouped := getattr(error, "exceptions", None):
        return all(map(_is_disconnect, grouped))
    return isinstance(error, _DisconnectedError) or type(error).__name__ == "ClientDisconnect"
