"""ASGI's lifespan protocol: an application's startup and shutdown."""

from __future__ import annotations

import asyncio
from typing import Any

from .exchange import Application, Message


class Lifespan:
    """Made and used on the event loop. Each step returns its error, if it has one."""

    def __init__(self, app: Application, state: dict[str, Any]) -> None:
        self._events: asyncio.Queue[Message] = asyncio.Queue()
        self._answered = asyncio.Event()
        self._error: BaseException | None = None
        self._takes_part = False
        self._task = asyncio.ensure_future(self._run(app, state))

    async def step(self, name: str) -> BaseException | None:
        """Runs `startup` or `shutdown`."""
        if not self._task.done():
            self._answered.clear()
            self._events.put_nowait({"type": f"lifespan.{name}"})
            await self._answered.wait()
        return self._error

    async def _run(self, app: Application, state: dict[str, Any]) -> None:
        scope = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": state}
        try:
            await app(scope, self._receive, self._send)
        except BaseException as error:
            # To raise at once is how an application says that it has no lifespan.
            if self._takes_part:
                self._error = error
        self._answered.set()

    async def _receive(self) -> Message:
        self._takes_part = True
        return await self._events.get()

    async def _send(self, message: Message) -> None:
        if not message["type"].startswith("lifespan."):
            self._takes_part = False
            raise RuntimeError(f"{message['type']} is not a lifespan message")
        if message["type"].endswith(".failed"):
            # Starlette goes on to raise the cause, which has a line and takes this one's place.
            self._error = RuntimeError(message.get("message") or message["type"])
        self._answered.set()
