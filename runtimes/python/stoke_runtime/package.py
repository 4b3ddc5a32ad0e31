"""Tells a package's own code from the libraries that pip installed beside it."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

# What a warm runtime has imported, if it has Flask.
_PRELOADED = ("flask", "werkzeug", "jinja2", "markupsafe", "itsdangerous", "click", "blinker")
# Scripts whose `main` is a command.
_COMMANDS = ("manage.py", "setup.py")
_USUAL = ("app", "wsgi", "asgi", "app.main", "app.__init__")


def installed(directory: str) -> set[str]:
    """Returns the names at the top of a directory that pip put there."""
    names: set[str] = set()
    for entry in os.listdir(directory):
        info = os.path.join(directory, entry)
        # A project may have installed itself, to get its dependencies.
        if entry.endswith(".dist-info") and '"dir_info"' not in _read(info, "direct_url.json"):
            lines = _read(info, "RECORD").splitlines()
            names.update(line.partition(",")[0].partition("/")[0] for line in lines)
    return names


def _read(*path: str) -> str:
    with contextlib.suppress(OSError), open(os.path.join(*path), errors="replace") as file:
        return file.read()
    return ""


def main_modules(directory: str) -> Iterator[str]:
    """Yields the modules that may hold the entry point, the likeliest first."""

    def has(*path: str) -> bool:
        return os.path.exists(os.path.join(directory, *path))

    if has("main.py"):
        yield "main"
    own = sorted(set(os.listdir(directory)) - installed(directory) - set(_COMMANDS))
    scripts = [name[:-3] for name in own if name.endswith(".py") and name[0] not in "._"]
    if len(scripts) == 1 and scripts[0] not in ("main", *_USUAL):
        yield scripts[0]
    for module in _USUAL:
        path = (module.replace(".", "/") + ".py").split("/")
        if path[0] in own and has(*path):
            yield module.removesuffix(".__init__")
    for name in own:
        if any(has(name, django) for django in ("settings.py", "settings", "urls.py")):
            yield from (f"{name}.{kind}" for kind in ("wsgi", "asgi") if has(name, kind + ".py"))


def prefer_own_flask(directory: str) -> bool:
    """Forgets the preloaded Flask if any part of it differs from the package's. Says if so."""
    if "flask" not in sys.modules or not os.path.isdir(directory):
        return False
    entries = os.listdir(directory)
    if not any(name in entries and _differs(name, directory, entries) for name in _PRELOADED):
        return False
    for module in list(sys.modules):
        if module.partition(".")[0] in _PRELOADED:
            del sys.modules[module]
    return True


def _differs(library: str, directory: str, entries: list[str]) -> bool:
    file = getattr(sys.modules.get(library), "__file__", None)
    if not file or not os.path.isfile(os.path.join(directory, library, "__init__.py")):
        return False
    site = os.path.dirname(os.path.dirname(file))
    versions = (entry for entry in entries if entry.lower().startswith(library + "-"))
    return not any(os.path.exists(os.path.join(site, version)) for version in versions)
