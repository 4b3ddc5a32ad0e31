"""Adapts a function with Fission's python-fastapi signature, main(request), to an ASGI app."""

from __future__ import annotations

import inspect
from typing import Any, Callable

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.encoders import jsonable_encoder
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from .exchange import Application


def wrap(function: Callable[[Request], Any]) -> Application:
    async def call_function(request: Request) -> Response:
        try:
            if inspect.iscoroutinefunction(function):
                result = function(request)
            else:
                result = await run_in_threadpool(function, request)
            if inspect.isawaitable(result):
                result = await result
        except HTTPException as error:
            return await http_exception_handler(request, error)
        return result if isinstance(result, Response) else JSONResponse(jsonable_encoder(result))

    async def app(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http":
            response = await call_function(Request(scope, receive, send))
            await response(scope, receive, send)

    return app
