"""Finds a function's entry point and loads it."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from types import ModuleType
from typing import Any, Callable, NamedTuple

from . import event_loop
from .plan import Plan
from .signatures import (
    APP_NAMES,
    LAMBDA_NAMES,
    Kind,
    detect_kind,
    is_lambda_handler,
    is_one_view_of,
    is_template_stub,
    required_parameters,
    starts_server,
)

Function = Callable[[], Any]

_ENDINGS = (".py", "/__init__.py")
_ASGI_FRAMEWORKS = ("starlette", "quart", "litestar")
_ASYNC_CODE = re.compile(rb"async def|(?:import|from) (?:asyncio|fastapi|starlette|quart|litestar)")
_NOUNS = {
    Kind.PLAIN: "the function",
    Kind.REQUEST: "the function",
    Kind.LAMBDA: "the Lambda handler",
    Kind.WSGI: "the WSGI app",
    Kind.ASGI: "the ASGI app",
    Kind.WORKFLOW: "the workflow",
}


class Code(NamedTuple):
    """A function's code. `path` is a directory or a file. `filename` is a file's original name."""

    path: str
    filename: str
    root: str = "."  # the top of the code, relative to `path`


class Entry(NamedTuple):
    """A loaded function or app, and its calling convention."""

    kind: Kind
    target: Any
    description: str


class EntryPointError(Exception):
    """The entry point is missing or cannot be called. The error is reported without a traceback."""


def load(code: Code, plan: Plan) -> Entry:
    """Imports the code, and returns the function or app that a plan names.

    If the plan names no export, conventional names are tried. NAME() calls a factory for the app.
    """
    with _choose_import_context(code, plan):
        if "files" not in plan:
            module = _run_file(os.path.splitext(code.filename)[0], code.path)
            return _find_entry([(module, code.filename)], plan)
        # These generators are lazy, so a module is imported only if no earlier one has the entry.
        modules = (_import(code.path, each) for each in plan["files"])
        named_modules = ((m, os.path.relpath(m.__file__ or m.__name__, code.path)) for m in modules)
        return _find_entry(named_modules, plan)


def _choose_import_context(code: Code, plan: Plan) -> AbstractContextManager[None]:
    """Returns a context with a running event loop, if the code appears to be asynchronous.

    Other code gets none, because asyncio is slow to import, and Django refuses queries on a loop.
    """
    paths = [code.path]
    if "files" in plan:
        stems = (name.replace(".", "/") for name in plan["files"])
        paths = [f"{top}/{stem}{end}" for stem in stems for top in (".", "src") for end in _ENDINGS]
    is_async = any(_ASYNC_CODE.search(_read_start(path)) for path in paths)
    if not is_async and (site_dir := plan.get("sitePackages")):
        is_async = any(os.path.isdir(f"{site_dir}/{name}") for name in _ASGI_FRAMEWORKS)
        is_async = is_async and not os.path.isdir(f"{site_dir}/django")
    return event_loop.running_during_import() if is_async else nullcontext()


def _read_start(path: str) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(1 << 16)
    return b""


def _import(directory: str, name: str) -> ModuleType:
    path = os.path.join(directory, *name.split("."))
    if "." not in name and os.path.isfile(path + ".py"):
        is_imported = getattr(sys.modules.get(name), "__file__", None) == path + ".py"
        return sys.modules[name] if is_imported else _run_file(name, path + ".py")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the module exists, and something that it imports does not
        raise EntryPointError(
            f"the package has no {name.replace('.', '/')}.py; "
            "name the function or app with --entrypoint MODULE.NAME"
        ) from None


class _UncachedLoader(importlib.machinery.SourceFileLoader):
    """A module loader that writes no bytecode cache, because the write would slow a cold start."""

    def set_data(self, *_args: Any, **_kwargs: Any) -> None:
        pass


def _run_file(name: str, path: str) -> ModuleType:
    """Runs a file as a module, even if a module of that name is already imported."""
    loader = _UncachedLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    if spec is None:
        raise EntryPointError(f"{path} cannot be imported")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    loader.exec_module(module)
    return module


def _find_entry(modules: Iterable[tuple[ModuleType, str]], plan: Plan) -> Entry:
    """Returns the entry point from the first module that has it.

    Each module is paired with the file name that error messages should show.
    """
    name = plan.get("export", "")
    style = plan.get("style", "")
    errors = []
    for module, display_name in modules:
        entry_name = name or _default_name(module, style)
        target: Any = getattr(module, entry_name.removesuffix("()"), None)
        if not name and is_template_stub(target):
            target = None
        if callable(target):
            is_factory = entry_name.endswith("()")
            if is_factory:
                return _validate_entry(target(), "app", display_name, style)
            return _validate_entry(target, entry_name, display_name, style)
        errors.append(_missing_entry_error(module, name, display_name))
    raise errors[0]


def _default_name(module: ModuleType, style: str) -> str:
    """Returns the name to load if the entry point gives none: main, an app, or Lambda's handler."""

    def defined(names: Iterable[str]) -> list[str]:
        return [name for name in names if callable(getattr(module, name, None))]

    mains = defined(["main"]) if _is_handler(module) else []
    handlers = defined(LAMBDA_NAMES)
    if style != "lambda":
        handlers = [name for name in handlers if is_lambda_handler(getattr(module, name), name)]
    # A module with a Lambda handler often has a main for the command line, and an object named app.
    is_lambda = style == "lambda" or (not style and "lambda_handler" in handlers)
    return [*(handlers if is_lambda else []), *mains, *defined(APP_NAMES), *handlers, "main"][0]


def _is_handler(module: ModuleType) -> bool:
    """Reports whether a module's main is meant to answer every request."""
    main = getattr(module, "main", None)
    is_view = any(is_one_view_of(getattr(module, name, None), main) for name in APP_NAMES)
    return not is_view and not starts_server(main)


def _missing_entry_error(module: ModuleType, name: str, display_name: str) -> EntryPointError:
    functions = [
        key
        for key, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__ and key[0] != "_"
    ]
    apps = [key for key in APP_NAMES if callable(getattr(module, key, None))]
    choices = ", ".join(apps or functions)
    advice = f"it has {choices}: choose one with --entrypoint" if choices else "define one"
    advice += ", or run a server with --command"
    return EntryPointError(f"{display_name} has no function {name or 'main and no app'}; {advice}")


def _validate_entry(target: Any, name: str, display_name: str, style: str) -> Entry:
    """Returns the target with its calling convention, or raises if the runtime cannot call it."""
    if not callable(target):
        raise EntryPointError(
            f"{display_name}: the factory returned {type(target).__name__}; return the app"
        )
    kind = detect_kind(target, name, style)
    if kind is None:
        reason = (
            "a function is given no arguments, or FastAPI's request alone; "
            "read the request from flask.request, deploy a Lambda handler with --style lambda, "
            "or mark a workflow with @stoke.workflow"
        )
    elif kind is Kind.REQUEST and not importlib.util.find_spec("fastapi"):
        reason = (
            'its argument is a FastAPI request and FastAPI is not installed; add "fastapi" to '
            "requirements.txt and deploy the directory, or take no argument and use flask.request"
        )
    else:
        return Entry(kind, target, f"{_NOUNS[kind]} {display_name}:{name}")
    line = f":{target.__code__.co_firstlineno}" if inspect.isfunction(target) else ""
    parameters = ", ".join(required_parameters(target, name))
    raise EntryPointError(
        f"{display_name}{line}: {name}({parameters}) cannot be called, since {reason}"
    )
