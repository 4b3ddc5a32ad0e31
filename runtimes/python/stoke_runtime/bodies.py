"""Request bodies, read as they arrive."""

from __future__ import annotations

import io
import threading
from typing import Any

_CUT_SHORT = "the request's body was cut short"


class Body(io.RawIOBase):
    """A body of known length, or with a length of None a chunked one."""

    def __init__(self, reader: io.BufferedReader, length: int | None) -> None:
        self._reader = reader
        self._left = length or 0  # of the body, or of the current chunk
        self._more_chunks = length is None
        self._in_chunk = False
        self._lock = threading.Lock()  # an ASGI app's read may outlast its response

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def discard(self) -> None:
        """Skips what the function did not read, to reach the next request."""
        while (self._left or self._more_chunks) and self._read(1 << 16):
            pass

    def _read(self, most: int) -> bytes:
        with self._lock:
            return self._read_locked(most)

    def _read_locked(self, most: int) -> bytes:
        if self._left == 0 and self._more_chunks:
            self._start_chunk()
        if self._left == 0:
            return b""
        data = self._reader.read1(min(most, self._left))
        if not data:
            raise ConnectionError(_CUT_SHORT)
        self._left -= len(data)
        return data

    def _start_chunk(self) -> None:
        if self._in_chunk:
            self._reader.readline()
        line = self._reader.readline()
        if not line:
            raise ConnectionError(_CUT_SHORT)
        self._left, self._in_chunk = int(line, 16), True
        if self._left == 0:
            self._more_chunks = False
            while self._reader.readline().strip():  # trailers, for which WSGI has no place
                pass
