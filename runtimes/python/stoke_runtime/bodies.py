"""Streams request bodies from the connection, without buffering them in full."""

from __future__ import annotations

import io
import threading
from typing import Any

_TRUNCATED_MESSAGE = "the request's body was cut short"


class Body(io.RawIOBase):
    """A readable request body. A length of None means that the body uses chunked encoding."""

    def __init__(self, reader: io.BufferedReader, length: int | None) -> None:
        self._reader = reader
        self._remaining = length or 0  # unread bytes of the body, or of the current chunk
        self._has_more_chunks = length is None
        self._in_chunk = False
        # An ASGI app may still be reading on another thread when the server discards the body.
        self._lock = threading.Lock()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def discard(self) -> None:
        """Reads and drops the unread part of the body, so that the next request can be read."""
        while (self._remaining or self._has_more_chunks) and self._read(1 << 16):
            pass

    def _read(self, max_bytes: int) -> bytes:
        with self._lock:
            return self._read_locked(max_bytes)

    def _read_locked(self, max_bytes: int) -> bytes:
        if self._remaining == 0 and self._has_more_chunks:
            self._start_chunk()
        if self._remaining == 0:
            return b""
        data = self._reader.read1(min(max_bytes, self._remaining))
        if not data:
            raise ConnectionError(_TRUNCATED_MESSAGE)
        self._remaining -= len(data)
        return data

    def _start_chunk(self) -> None:
        if self._in_chunk:
            self._reader.readline()
        line = self._reader.readline()
        if not line:
            raise ConnectionError(_TRUNCATED_MESSAGE)
        self._remaining = int(line, 16)
        self._in_chunk = True
        if self._remaining == 0:
            self._has_more_chunks = False
            # Skip the HTTP trailers, because WSGI cannot pass them to the application.
            while self._reader.readline().strip():
                pass
