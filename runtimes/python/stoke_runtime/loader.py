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

from .package import candidate_modules
from .signatures import APP_NAMES, Kind, detect_kind, required_parameters, starts_server

Function = Callable[[], Any]


class Code(NamedTuple):
    """A function's code. `path` is a directory or a file. `filename` is a file's original name."""

    path: str
    filename: str


class Entry(NamedTuple):
    """A loaded function or app, and its calling convention."""

    kind: Kind
    target: Any


class EntryPointError(Exception):
    """The entry point is missing or cannot be called. The error is reported without a traceback."""


def load(code: Code, entry: str) -> Entry:
    """Imports the code, and returns the function or app that an entry point names.

    An entry point has the form MODULE.NAME or MODULE:NAME. If it omits the module or the name,
    conventional defaults are tried. NAME() calls a factory that returns the app.
    """
    if entry.endswith(".py"):
        entry = entry[: -len("py")]
    module_name, _, name = entry.replace("/", ".").replace(":", ".").rpartition(".")
    if not os.path.isdir(code.path):
        os.chdir(os.path.dirname(code.path))
        module = _run_file(os.path.splitext(code.filename)[0], code.path)
        return _find_entry([(module, code.filename)], name)

    sys.path.insert(0, code.path)
    os.chdir(code.path)
    module_names = [module_name] if module_name else candidate_modules(code.path)
    # These generators are lazy, so a module is imported only if no earlier module has the entry.
    modules = (_import(code.path, each) for each in module_names)
    named_modules = ((m, os.path.relpath(m.__file__ or m.__name__, code.path)) for m in modules)
    return _find_entry(named_modules, name)


def _import(directory: str, name: str) -> ModuleType:
    path = os.path.join(directory, *name.split("."))
    if "." not in name and os.path.isfile(path + ".py"):
        is_imported = getattr(sys.modules.get(name), "__file__", None) == path + ".py"
        return sys.modules[name] if is_imported else _run_file(name, path + ".py")
    if not os.path.isfile(path + ".py") and not os.path.isdir(path):
        raise EntryPointError(
            f"the package has no {name.replace('.', '/')}.py; "
            "name the function or app with --entrypoint MODULE.NAME"
        )
    return importlib.import_module(name)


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


def _find_entry(modules: Iterable[tuple[ModuleType, str]], name: str) -> Entry:
    """Returns the entry point from the first module that has it.

    Each module is paired with the file name that error messages should show.
    """
    error = EntryPointError(
        "the package has no main.py, app.py, wsgi.py or asgi.py; "
        "name the function or app with --entrypoint MODULE.NAME"
    )
    for i, (module, display_name) in enumerate(modules):
        entry_name = name or _default_name(module)
        target: Any = getattr(module, entry_name.removesuffix("()"), None)
        if callable(target):
            is_factory = entry_name.endswith("()")
            if is_factory:
                return _validate_entry(target(), "app", display_name)
            return _validate_entry(target, entry_name, display_name)
        if i == 0:
            error = _missing_entry_error(module, name, display_name)
    raise error


def _default_name(module: ModuleType) -> str:
    """Returns the name to load if the entry point gives none: main, app or application."""
    main = getattr(module, "main", None)
    if callable(main) and not starts_server(main):
        return "main"
    return next((name for name in APP_NAMES if callable(getattr(module, name, None))), "main")


def _missing_entry_error(module: ModuleType, name: str, display_name: str) -> EntryPointError:
    functions = [
        key
        for key, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__ and key[0] != "_"
    ]
    apps = [key for key in APP_NAMES if callable(getattr(module, key, None))]
    choices = ", ".join(apps or functions)
    advice = f"it has {choices}: choose one with --entrypoint" if choices else "define one"
    return EntryPointError(f"{display_name} has no function {name or 'main and no app'}; {advice}")


def _validate_entry(target: Any, name: str, display_name: str) -> Entry:
    """Returns the target with its calling convention, or raises if the runtime cannot call it."""
    if not callable(target):
        raise EntryPointError(
            f"{display_name}: the factory returned {type(target).__name__}; return the app"
        )
    kind = detect_kind(target, name)
    if kind is None:
        reason = (
            "a function is given no arguments, or FastAPI's request alone; "
            "read the request from flask.request"
        )
    elif kind is Kind.REQUEST and not importlib.util.find_spec("fastapi"):
        reason = (
            'its argument is a FastAPI request and FastAPI is not installed; add "fastapi" to '
            "requirements.txt and deploy the directory, or take no argument and use flask.request"
        )
    else:
        return Entry(kind, target)
    line = f":{target.__code__.co_firstlineno}" if inspect.isfunction(target) else ""
    parameters = ", ".join(required_parameters(target, name))
    raise EntryPointError(
        f"{display_name}{line}: {name}({parameters}) cannot be called, since {reason}"
    )
