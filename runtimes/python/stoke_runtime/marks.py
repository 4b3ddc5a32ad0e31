"""Begins each line that a request prints with its id, in a mark that the platform takes off."""

from __future__ import annotations

import atexit
import contextvars
import io
import os
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Callable

# How many unended lines are held back, and how much of each.
_HELD_LINES, _HELD_BYTES = 1024, 1 << 16


class Request:
    """What is printed inside `with` is the request's, as is what its tasks and threads print."""

    def __init__(self, request_id: str) -> None:
        self.mark = b"\x1f[request %b] " % request_id.encode("latin-1") if request_id else b""
        self.over = False

    def __enter__(self) -> None:
        self._token = _current.set(self)

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
        self.over = True
        for output in _outputs:
            output.release(self)


_NOBODY = Request("")
_current: contextvars.ContextVar[Request | None] = contextvars.ContextVar("request", default=None)
_outputs: list[_Output] = []


def _request() -> Request:
    if request := _current.get():
        return request
    # A thread that outlives the request that started it may be working for others.
    starter: Request = getattr(threading.current_thread(), "_stoke_request", _NOBODY)
    return _NOBODY if starter.over else starter


class _Output(io.BufferedIOBase):
    """Holds each writer's line back until it ends, since print writes one in pieces."""

    def __init__(self, fd: int, name: str) -> None:
        self.raw = io.FileIO(fd, "w", closefd=False)
        self.name = name
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.RLock()  # a signal's handler may print
        self._held: dict[tuple[Request, int], bytes] = {}
        self._open: Request | None = None  # whose line was sent without its end

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.raw.fileno()

    def isatty(self) -> bool:
        return self.raw.isatty()

    def write(self, data: Any) -> int:
        data, writer = bytes(data), (_request(), threading.get_ident())
        with self._lock:
            text = self._held.pop(writer, b"") + data
            end = text.rfind(b"\n") + 1
            if len(text) - end > _HELD_BYTES or len(self._held) >= _HELD_LINES:
                end = len(text)
            if end < len(text):
                self._held[writer] = text[end:]
            self._send(writer[0], text[:end])
        return len(data)

    def flush(self) -> None:
        writer = (_request(), threading.get_ident())
        with self._lock:
            self._send(writer[0], self._held.pop(writer, b""))

    def release(self, request: Request | None = None) -> None:
        """Ends the lines that a request has left unended, or that anyone has."""
        if not self._held and not self._open:
            return
        with self._lock:
            for writer in list(self._held):
                if request in (writer[0], None):
                    self._send(writer[0], self._held.pop(writer, b"") + b"\n")
            if request and self._open is request:
                self._send(request, b"\n")

    def _send(self, request: Request, text: bytes) -> None:
        if not text:
            return
        mark = request.mark
        start = b"" if self._open is request else b"\n" + mark if self._open else mark
        self._open = None if text.endswith(b"\n") else request
        rest = memoryview(start + text[:-1].replace(b"\n", b"\n" + mark) + text[-1:])
        while rest:
            rest = rest[os.write(self.fileno(), rest) :]


def _stream(fd: int, name: str) -> io.TextIOWrapper:
    output: Any = _Output(fd, name)
    _outputs.append(output)
    atexit.register(output.release)
    stream = io.TextIOWrapper(output, "utf-8", "backslashreplace", write_through=True)
    vars(stream)["mode"] = "w"
    return stream


def _follow_threads() -> None:
    """Neither a new thread nor a pool's inherits context variables."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_within(self: threading.Thread) -> None:
        vars(self)["_stoke_request"] = _request()
        start(self)

    def submit_within(
        self: ThreadPoolExecutor, work: Callable[..., Any], /, *args: Any, **named: Any
    ) -> Future[Any]:
        request = _request()

        def run() -> Any:
            token = _current.set(request)
            try:
                return work(*args, **named)
            finally:
                _current.reset(token)

        return submit(self, run)

    threading.Thread.start = start_within  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit_within  # type: ignore[method-assign,assignment]


def install() -> None:
    """Must come before anything keeps hold of sys.stdout or sys.stderr."""
    sys.stdout, sys.stderr = _stream(1, "<stdout>"), _stream(2, "<stderr>")
    # A stream that was collected would close its buffer, which a function may have wrapped anew.
    vars(sys).update(__stdout__=sys.stdout, __stderr__=sys.stderr)
    _follow_threads()
