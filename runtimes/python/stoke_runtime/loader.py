"""Finds a function's entry point and loads it."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any, Callable, NamedTuple

from .package import main_modules
from .signatures import APP_NAMES, Kind, kind_of, required, starts_server

Function = Callable[[], Any]


class Code(NamedTuple):
    """A directory, or a single file and the name that it once had."""

    path: str
    filename: str


class Entry(NamedTuple):
    kind: Kind
    target: Any


class EntryError(Exception):
    """A mistake in the entry point, which no traceback would explain."""


def load(code: Code, entry: str) -> Entry:
    """Returns MODULE.NAME or MODULE:NAME. Either part is looked for if the entry has none."""
    if entry.endswith(".py"):
        entry = entry[: -len("py")]
    module_name, _, name = entry.replace("/", ".").replace(":", ".").rpartition(".")
    if not os.path.isdir(code.path):
        os.chdir(os.path.dirname(code.path))
        module = _run(os.path.splitext(code.filename)[0], code.path)
        return _pick([(module, code.filename)], name)

    sys.path.insert(0, code.path)
    os.chdir(code.path)
    names = [module_name] if module_name else main_modules(code.path)
    modules = (_import(code.path, each) for each in names)
    return _pick(((m, os.path.relpath(m.__file__ or m.__name__, code.path)) for m in modules), name)


def _import(directory: str, name: str) -> ModuleType:
    path = os.path.join(directory, *name.split("."))
    if "." not in name and os.path.isfile(path + ".py"):
        imported = getattr(sys.modules.get(name), "__file__", None) == path + ".py"
        return sys.modules[name] if imported else _run(name, path + ".py")
    if not os.path.isfile(path + ".py") and not os.path.isdir(path):
        raise EntryError(
            f"the package has no {name.replace('.', '/')}.py; "
            "name the function or app with --entrypoint MODULE.NAME"
        )
    return importlib.import_module(name)


class _UncachedLoader(importlib.machinery.SourceFileLoader):
    """Writes no bytecode, which would cost a cold start more than it saves."""

    def set_data(self, *_args: Any, **_kwargs: Any) -> None:
        pass


def _run(name: str, path: str) -> ModuleType:
    """Runs a file as a module, even if a module of that name is already imported."""
    loader = _UncachedLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    if spec is None:
        raise EntryError(f"{path} cannot be imported")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    loader.exec_module(module)
    return module


def _pick(modules: Iterable[tuple[ModuleType, str]], name: str) -> Entry:
    """Takes modules, with their names for messages, until one has the entry point."""
    error = EntryError(
        "the package has no main.py, app.py, wsgi.py or asgi.py; "
        "name the function or app with --entrypoint MODULE.NAME"
    )
    for i, (module, shown) in enumerate(modules):
        found = name or _default_name(module)
        target: Any = getattr(module, found.removesuffix("()"), None)
        if callable(target):
            factory = found.endswith("()")
            return _entry(target(), "app", shown) if factory else _entry(target, found, shown)
        if i == 0:
            error = _missing(module, name, shown)
    raise error


def _default_name(module: ModuleType) -> str:
    main = getattr(module, "main", None)
    if callable(main) and not starts_server(main):
        return "main"
    return next((name for name in APP_NAMES if callable(getattr(module, name, None))), "main")


def _missing(module: ModuleType, name: str, shown: str) -> EntryError:
    own = [
        key
        for key, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__ and key[0] != "_"
    ]
    own = [key for key in APP_NAMES if callable(getattr(module, key, None))] or own
    advice = f"it has {', '.join(own)}: choose one with --entrypoint" if own else "define one"
    return EntryError(f"{shown} has no function {name or 'main and no app'}; {advice}")


def _entry(target: Any, name: str, shown: str) -> Entry:
    if not callable(target):
        raise EntryError(f"{shown}: the factory returned {type(target).__name__}; return the app")
    kind = kind_of(target, name)
    if kind is None:
        why = (
            "a function is given no arguments, or FastAPI's request alone; "
            "read the request from flask.request"
        )
    elif kind is Kind.REQUEST and not importlib.util.find_spec("fastapi"):
        why = (
            'its argument is a FastAPI request and FastAPI is not installed; add "fastapi" to '
            "requirements.txt and deploy the directory, or take no argument and use flask.request"
        )
    else:
        return Entry(kind, target)
    line = f":{target.__code__.co_firstlineno}" if inspect.isfunction(target) else ""
    parameters = ", ".join(required(target, name))
    raise EntryError(f"{shown}{line}: {name}({parameters}) cannot be called, since {why}")
