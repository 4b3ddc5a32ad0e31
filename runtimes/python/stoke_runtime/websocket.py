"""Passes one ASGI WebSocket's messages between the event loop and the connection's thread."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

from . import websocket_frames as frames
from .apps import status_line
from .exchange import Application, DisconnectedError, Log, Message, is_disconnect
from .server import Environ

# Frames are written on this thread pool, so that a client that reads slowly blocks no other work.
_WRITERS = ThreadPoolExecutor(max_workers=4096)
# The connection's thread stops reading while this many messages wait for the application.
_MAX_WAITING_MESSAGES = 16
# How long a client has to answer the server's close frame.
_CLOSE_TIMEOUT_SECONDS = 5


class WebSocket:
    """One WebSocket of an ASGI application.

    `relay` runs on the connection's thread. `run`, and the `send` and `receive` callables that the
    application gets, run on the event loop.
    """

    def __init__(self, environ: Environ, loop: asyncio.AbstractEventLoop, log: Log) -> None:
        self._environ = environ
        self._connection: socket.socket = environ["stoke.connection"]
        self._loop = loop
        self._log = log
        self._inbox: asyncio.Queue[Message]
        self._inbox_room = threading.Semaphore(_MAX_WAITING_MESSAGES)
        self._write_lock = threading.Lock()
        # This is set when the application has accepted or refused the connection.
        self._handshake_ended = threading.Event()
        self._is_accepted = False
        self._has_sent_close = False
        self._has_ended = False

    def relay(self) -> None:
        """Passes the client's messages to the application, until the connection closes."""
        self._handshake_ended.wait()
        code = frames.ABNORMAL_CLOSURE
        try:
            if self._is_accepted:
                code = self._read_messages()
        except frames.CloseError as error:
            code = error.code
        except UnicodeDecodeError:
            code = frames.INVALID_TEXT
        except OSError:
            pass
        if self._is_accepted and code != frames.ABNORMAL_CLOSURE:
            self.close(code)
        self._has_sent_close = True
        self._deliver({"type": "websocket.disconnect", "code": code})

    def _read_messages(self) -> int:
        """Reads until the client's close frame, and returns that frame's status."""
        reader = frames.MessageReader(self._environ["stoke.reader"])
        while True:
            opcode, payload = reader.read()
            if opcode == frames.CLOSE:
                return int.from_bytes(payload[:2], "big") or frames.NO_STATUS
            if opcode == frames.PING:
                self._write(frames.encode(frames.PONG, payload))
            elif opcode != frames.PONG and not self._has_ended:
                content = (
                    {"text": payload.decode()} if opcode == frames.TEXT else {"bytes": payload}
                )
                self._inbox_room.acquire()
                self._deliver({"type": "websocket.receive", **content})

    def _deliver(self, message: Message) -> None:
        self._loop.call_soon_threadsafe(self._inbox.put_nowait, message)

    def close(self, code: int, reason: str = "") -> None:
        """Sends a close frame, or refuses the handshake, unless either has been done. It blocks."""
        with contextlib.suppress(OSError):
            if not self._handshake_ended.is_set():
                self._refuse(500 if code == frames.INTERNAL_ERROR else 403, [], b"")
            elif self._is_accepted:
                self._write(frames.encode_close(code, reason), is_close=True)
                self._loop.call_soon_threadsafe(
                    self._loop.call_later, _CLOSE_TIMEOUT_SECONDS, self._stop_reading
                )

    def _stop_reading(self) -> None:
        with contextlib.suppress(OSError):  # the connection has usually closed by now
            self._connection.shutdown(socket.SHUT_RDWR)

    def _write(self, data: bytes, is_close: bool = False) -> None:
        with self._write_lock:
            if self._has_sent_close:
                raise DisconnectedError("the WebSocket has closed")
            self._has_sent_close = is_close
            self._connection.sendall(data)

    def _answer_handshake(
        self, status: int, headers: list[tuple[bytes, bytes]], body: bytes
    ) -> None:
        if any(b"\n" in name + value or b"\r" in name + value for name, value in headers):
            raise ValueError("a response header cannot hold a line break")
        lines = [
            f"HTTP/1.1 {status_line(status)}".encode(),
            *(b"%b: %b" % each for each in headers),
        ]
        try:
            self._write(b"\r\n".join(lines) + b"\r\n\r\n" + body)
            self._is_accepted = status == 101
        finally:
            self._handshake_ended.set()

    def _accept(self, message: Message) -> None:
        key = frames.accept_key(self._environ.get("HTTP_SEC_WEBSOCKET_KEY", ""))
        headers = [(b"Upgrade", b"websocket"), (b"Connection", b"Upgrade")]
        headers.append((b"Sec-WebSocket-Accept", key.encode()))
        if message.get("subprotocol"):
            headers.append((b"Sec-WebSocket-Protocol", message["subprotocol"].encode()))
        self._answer_handshake(101, [*headers, *map(tuple, message.get("headers") or ())], b"")

    def _refuse(self, status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> None:
        headers = [(name, value) for name, value in headers if name.lower() != b"content-length"]
        headers += [(b"Content-Length", b"%d" % len(body)), (b"Connection", b"close")]
        self._answer_handshake(status, headers, body)

    async def run(self, app: Application, scope: Message) -> None:
        self._inbox = asyncio.Queue()
        self._inbox.put_nowait({"type": "websocket.connect"})
        self._refusal: Message = {"body": b""}
        code = frames.NORMAL_CLOSURE
        try:
            await app(scope, self._receive, self._send)
        except BaseException as error:  # this includes SystemExit, which would stop the event loop
            if not is_disconnect(error):
                self._log(error)
                code = frames.INTERNAL_ERROR
        self._has_ended = True
        self._inbox_room.release()  # the connection's thread may be waiting for room
        await self._loop.run_in_executor(_WRITERS, self.close, code)

    async def _receive(self) -> Message:
        message = await self._inbox.get()
        if message["type"] == "websocket.receive":
            self._inbox_room.release()
        elif message["type"] == "websocket.disconnect":
            self._inbox.put_nowait(message)  # every later call gets the same answer
        return message

    async def _send(self, message: Message) -> None:
        try:
            await self._loop.run_in_executor(_WRITERS, self._send_blocking, message)
        except OSError as error:
            raise DisconnectedError("the WebSocket has closed") from error

    def _send_blocking(self, message: Message) -> None:
        kind = message["type"]
        has_answered = self._handshake_ended.is_set()
        if kind == "websocket.close":
            self.close(message.get("code") or frames.NORMAL_CLOSURE, message.get("reason") or "")
        elif kind == "websocket.accept" and not has_answered:
            self._accept(message)
        elif kind == "websocket.http.response.start" and not has_answered:
            self._refusal.update(message)
        elif kind == "websocket.http.response.body" and not has_answered:
            self._refusal["body"] += message.get("body", b"")
            if not message.get("more_body"):
                refusal = self._refusal
                self._refuse(refusal["status"], refusal.get("headers", []), refusal["body"])
        elif kind == "websocket.send" and has_answered:
            if message.get("text") is not None:
                self._write(frames.encode(frames.TEXT, message["text"].encode()))
            else:
                self._write(frames.encode(frames.BINARY, bytes(message["bytes"])))
        else:
            raise RuntimeError(f"the app cannot send {kind} at this point of a WebSocket")
