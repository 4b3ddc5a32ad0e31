"""Implements ASGI's lifespan protocol, which runs an application's startup and shutdown code."""

from __future__ import annotations

import asyncio
from typing import Any

from .exchange import Application, Message


class Lifespan:
    """Sends lifespan events to an application. It must be created and used on the event loop."""

    def __init__(self, app: Application, state: dict[str, Any]) -> None:
        self._events: asyncio.Queue[Message] = asyncio.Queue()
        self._phase_done = asyncio.Event()
        self._error: BaseException | None = None
        self._supports_lifespan = False
        self._task = asyncio.ensure_future(self._run(app, state))

    async def run_phase(self, name: str) -> BaseException | None:
        """Runs the "startup" or "shutdown" phase. Returns the application's error, or None."""
        if not self._task.done():
            self._phase_done.clear()
            self._events.put_nowait({"type": f"lifespan.{name}"})
            await self._phase_done.wait()
        return self._error

    async def _run(self, app: Application, state: dict[str, Any]) -> None:
        scope = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": state}
        try:
            await app(scope, self._receive, self._send)
        except BaseException as error:
            # An application that does not support the lifespan protocol raises before it receives
            # any event. That exception is not a failure.
            if self._supports_lifespan:
                self._error = error
        self._phase_done.set()

    async def _receive(self) -> Message:
        self._supports_lifespan = True
        return await self._events.get()

    async def _send(self, message: Message) -> None:
        if not message["type"].startswith("lifespan."):
            self._supports_lifespan = False
            raise RuntimeError(f"{message['type']} is not a lifespan message")
        if message["type"].endswith(".failed"):
            # After this message, Starlette raises the original exception. That exception has a
            # source line, and _run stores it in place of this RuntimeError.
            self._error = RuntimeError(message.get("message") or message["type"])
        self._phase_done.set()
