"""Reads and writes the frames of a WebSocket (RFC 6455), on the server's side.

The runtime cannot depend on a library, and the standard library has none for this.
"""

from __future__ import annotations

import base64
import hashlib
import io
import struct

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0x0, 0x1, 0x2, 0x8, 0x9, 0xA

NORMAL_CLOSURE = 1000
GOING_AWAY = 1001
PROTOCOL_ERROR = 1002
NO_STATUS = 1005
ABNORMAL_CLOSURE = 1006
INVALID_TEXT = 1007
TOO_LARGE = 1009
INTERNAL_ERROR = 1011

# uvicorn has the same limit.
MAX_MESSAGE_BYTES = 16 << 20
_MAX_CONTROL_BYTES = 125
_HANDSHAKE_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class CloseError(Exception):
    """The connection must be closed, with the status in `code`."""

    def __init__(self, code: int) -> None:
        self.code = code


def accept_key(client_key: str) -> str:
    """Returns the value of the handshake's Sec-WebSocket-Accept header."""
    digest = hashlib.sha1((client_key + _HANDSHAKE_SUFFIX).encode(), usedforsecurity=False)
    return base64.b64encode(digest.digest()).decode()


def encode(opcode: int, payload: bytes) -> bytes:
    first_byte = 0x80 | opcode  # the frame is the last of its message
    if len(payload) < 126:
        return struct.pack("!BB", first_byte, len(payload)) + payload
    if len(payload) < 1 << 16:
        return struct.pack("!BBH", first_byte, 126, len(payload)) + payload
    return struct.pack("!BBQ", first_byte, 127, len(payload)) + payload


def encode_close(code: int, reason: str = "") -> bytes:
    if code == NO_STATUS:
        return encode(CLOSE, b"")
    short_reason = reason.encode()[: _MAX_CONTROL_BYTES - 2].decode(errors="ignore")
    return encode(CLOSE, struct.pack("!H", code) + short_reason.encode())


class MessageReader:
    """Joins a client's frames into messages."""

    def __init__(self, reader: io.BufferedReader) -> None:
        self._reader = reader
        self._opcode: int | None = None  # the opcode of the message whose frames are arriving
        self._payload = bytearray()

    def read(self) -> tuple[int, bytes]:
        """Returns the opcode and the payload of the next message or control frame."""
        while True:
            is_last, opcode, payload = self._read_frame()
            if opcode in (CLOSE, PING, PONG):
                if not is_last or len(payload) > _MAX_CONTROL_BYTES:
                    raise CloseError(PROTOCOL_ERROR)
                return opcode, payload
            if self._opcode is None and opcode in (TEXT, BINARY):
                self._opcode = opcode
            elif self._opcode is None or opcode != CONTINUATION:
                raise CloseError(PROTOCOL_ERROR)
            self._payload += payload
            if is_last:
                message = self._opcode, bytes(self._payload)
                self._opcode = None
                self._payload.clear()
                return message

    def _read_frame(self) -> tuple[bool, int, bytes]:
        first, second = self._read_exactly(2)
        has_reserved_bits = first & 0x70
        is_masked = second & 0x80
        if has_reserved_bits or not is_masked:
            raise CloseError(PROTOCOL_ERROR)
        length = second & 0x7F
        if length >= 126:
            length = int.from_bytes(self._read_exactly(2 if length == 126 else 8), "big")
        if len(self._payload) + length > MAX_MESSAGE_BYTES:
            raise CloseError(TOO_LARGE)
        mask = (self._read_exactly(4) * (length // 4 + 1))[:length]
        masked = self._read_exactly(length)
        # One XOR of two large integers is much quicker than a loop over the bytes.
        payload = int.from_bytes(masked, "big") ^ int.from_bytes(mask, "big")
        return bool(first & 0x80), first & 0x0F, payload.to_bytes(length, "big")

    def _read_exactly(self, count: int) -> bytes:
        data = self._reader.read(count)
        if len(data) < count:
            raise CloseError(ABNORMAL_CLOSURE)
        return data
