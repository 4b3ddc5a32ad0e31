"""Prefixes each line that a request prints with the request's ID.

Stoke removes the prefix when it stores the line.
"""

from __future__ import annotations

import atexit
import contextvars
import io
import os
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Callable

# A partial line is buffered until its newline arrives, unless that would exceed these limits.
_MAX_PARTIAL_LINES = 1024
_MAX_PARTIAL_LINE_BYTES = 1 << 16


class RequestScope:
    """A context manager that attributes printed output to one request.

    The scope also covers the asyncio tasks and the threads that are started inside it.
    """

    def __init__(self, request_id: str) -> None:
        self.prefix = b"\x1f[request %b] " % request_id.encode("latin-1") if request_id else b""
        self.has_ended = False

    def __enter__(self) -> None:
        self._token = _current_scope.set(self)

    def __exit__(self, *_: object) -> None:
        _current_scope.reset(self._token)
        self.has_ended = True
        for output in _outputs:
            output.end_partial_lines(self)


_NO_REQUEST = RequestScope("")
_current_scope: contextvars.ContextVar[RequestScope | None] = contextvars.ContextVar(
    "request", default=None
)
_outputs: list[_PrefixedOutput] = []


def _current_request() -> RequestScope:
    """Returns the request that the running code belongs to, or _NO_REQUEST."""
    if request := _current_scope.get():
        return request
    # A thread belongs to the request that started it, but only until that request ends.
    # After that, the thread may be working for other requests.
    starter: RequestScope = getattr(threading.current_thread(), "_stoke_request", _NO_REQUEST)
    return _NO_REQUEST if starter.has_ended else starter


class _PrefixedOutput(io.BufferedIOBase):
    """A binary stream for stdout or stderr that prefixes each line with its request's ID.

    print() writes a line in several pieces. Each writer's partial line is buffered until its
    newline arrives, so that lines from different writers do not mix. A writer is the pair of a
    request and a thread.
    """

    def __init__(self, fd: int, name: str) -> None:
        self.raw = io.FileIO(fd, "w", closefd=False)
        self.name = name
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        # The lock is reentrant because a signal handler may print in the middle of a write.
        self._lock = threading.RLock()
        self._partial_lines: dict[tuple[RequestScope, int], bytes] = {}
        # This is the request whose line was written last, if that line has no newline yet.
        self._open_line_owner: RequestScope | None = None

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.raw.fileno()

    def isatty(self) -> bool:
        return self.raw.isatty()

    def write(self, data: Any) -> int:
        data = bytes(data)
        writer = (_current_request(), threading.get_ident())
        with self._lock:
            text = self._partial_lines.pop(writer, b"") + data
            end = text.rfind(b"\n") + 1
            is_too_long = len(text) - end > _MAX_PARTIAL_LINE_BYTES
            if is_too_long or len(self._partial_lines) >= _MAX_PARTIAL_LINES:
                end = len(text)
            if end < len(text):
                self._partial_lines[writer] = text[end:]
            self._write_prefixed(writer[0], text[:end])
        return len(data)

    def flush(self) -> None:
        writer = (_current_request(), threading.get_ident())
        with self._lock:
            self._write_prefixed(writer[0], self._partial_lines.pop(writer, b""))

    def end_partial_lines(self, request: RequestScope | None = None) -> None:
        """Writes a request's partial lines, and adds a newline to each.

        If no request is given, it writes the partial lines of all requests.
        """
        if not self._partial_lines and not self._open_line_owner:
            return
        with self._lock:
            for writer in list(self._partial_lines):
                if request in (writer[0], None):
                    self._write_prefixed(writer[0], self._partial_lines.pop(writer, b"") + b"\n")
            if request and self._open_line_owner is request:
                self._write_prefixed(request, b"\n")

    def _write_prefixed(self, request: RequestScope, text: bytes) -> None:
        if not text:
            return
        prefix = request.prefix
        if self._open_line_owner is request:
            start = b""
        elif self._open_line_owner:
            start = b"\n" + prefix  # first end the line that another request left unfinished
        else:
            start = prefix
        self._open_line_owner = None if text.endswith(b"\n") else request
        unwritten = memoryview(start + text[:-1].replace(b"\n", b"\n" + prefix) + text[-1:])
        while unwritten:
            count = os.write(self.fileno(), unwritten)
            unwritten = unwritten[count:]


def _open_stream(fd: int, name: str) -> io.TextIOWrapper:
    output: Any = _PrefixedOutput(fd, name)
    _outputs.append(output)
    atexit.register(output.end_partial_lines)
    stream = io.TextIOWrapper(output, "utf-8", "backslashreplace", write_through=True)
    vars(stream)["mode"] = "w"
    return stream


def _patch_threading() -> None:
    """Makes new threads and ThreadPoolExecutor jobs inherit the request that starts them.

    Python does not copy context variables to a new thread, or to a thread pool's workers.
    """
    start = threading.Thread.start
    submit = ThreadPoolExecutor.submit

    def start_in_scope(self: threading.Thread) -> None:
        vars(self)["_stoke_request"] = _current_request()
        start(self)

    def submit_in_scope(
        self: ThreadPoolExecutor, work: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Future[Any]:
        request = _current_request()

        def run() -> Any:
            token = _current_scope.set(request)
            try:
                return work(*args, **kwargs)
            finally:
                _current_scope.reset(token)

        return submit(self, run)

    threading.Thread.start = start_in_scope  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit_in_scope  # type: ignore[method-assign,assignment]


def install() -> None:
    """Replaces sys.stdout and sys.stderr with streams that prefix lines with the request's ID.

    It must be called before any other code saves a reference to the original streams.
    """
    sys.stdout = _open_stream(1, "<stdout>")
    sys.stderr = _open_stream(2, "<stderr>")
    # Keep a second reference to each stream. A function may replace sys.stdout with a new wrapper
    # around the same buffer, and the old stream would close that buffer if it were collected.
    vars(sys).update(__stdout__=sys.stdout, __stderr__=sys.stderr)
    _patch_threading()
