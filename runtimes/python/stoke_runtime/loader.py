"""Finds a function's entry point and loads it."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
from types import ModuleType
from typing import Any, Callable, NamedTuple

Function = Callable[[], Any]


class Code(NamedTuple):
    """A directory, or a single file and the name that it once had."""

    path: str
    filename: str


class EntryError(Exception):
    """A mistake in the entry point, which no traceback would explain."""


def load(code: Code, entry: str) -> Function:
    """Returns MODULE.FUNCTION. Each of the two is `main` unless the entry says."""
    if entry.endswith(".py"):
        entry = entry[: -len("py")]
    module_name, _, name = entry.replace("/", ".").rpartition(".")
    if os.path.isdir(code.path):
        sys.path.insert(0, code.path)
        os.chdir(code.path)
        module = _import(code.path, module_name or _main_module(code.path))
        shown = os.path.relpath(module.__file__ or module.__name__, code.path)
    else:
        module = _run(os.path.splitext(code.filename)[0], code.path)
        shown = code.filename
    return _pick(module, name or "main", shown)


def _main_module(directory: str) -> str:
    names = [f[:-3] for f in os.listdir(directory) if f.endswith(".py") and f[0] not in "._"]
    return names[0] if len(names) == 1 else "main"


def _import(directory: str, name: str) -> ModuleType:
    path = os.path.join(directory, *name.split("."))
    if "." not in name and os.path.isfile(path + ".py"):
        return _run(name, path + ".py")
    if not os.path.isfile(path + ".py") and not os.path.isdir(path):
        raise EntryError(
            f"the package has no {name.replace('.', '/')}.py; "
            "name the function with --entrypoint MODULE.FUNCTION"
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


def _pick(module: ModuleType, name: str, shown: str) -> Function:
    function: Function | None = getattr(module, name, None)
    if callable(function):
        _refuse_arguments(function, name, shown)
        return function
    own = [
        key
        for key, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__ and key[0] != "_"
    ]
    advice = f"it has {', '.join(own)}: choose one with --entrypoint"
    raise EntryError(f"{shown} has no function {name}; {advice if own else 'define one'}")


def _refuse_arguments(function: Function, name: str, shown: str) -> None:
    if not inspect.isfunction(function):
        return
    code = function.__code__  # its own, since a decorator may supply what it wraps
    if required := code.co_varnames[: code.co_argcount - len(function.__defaults__ or ())]:
        raise EntryError(
            f"{shown}:{code.co_firstlineno}: {name}({', '.join(required)}) cannot be called, "
            "since a function is given no arguments; read the request from flask.request"
        )
