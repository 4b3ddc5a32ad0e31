"""Distinguishes the author's code in a package from the libraries that pip installed beside it."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

# Flask and its dependencies. A warm runtime has already imported them, if Flask is installed.
_PRELOADED_LIBRARIES = (
    "flask",
    "werkzeug",
    "jinja2",
    "markupsafe",
    "itsdangerous",
    "click",
    "blinker",
)
# These scripts are never entry points, because their `main` is a command-line program.
_COMMAND_SCRIPTS = ("manage.py", "setup.py")
_CONVENTIONAL_MODULES = ("app", "wsgi", "asgi", "app.main", "app.__init__")


def installed_names(directory: str) -> set[str]:
    """Returns the names of the top-level files and folders that pip installed in a directory."""
    names: set[str] = set()
    for entry in os.listdir(directory):
        if not entry.endswith(".dist-info"):
            continue
        dist_info = os.path.join(directory, entry)
        # Skip the user's own project, which pip may have installed along with the dependencies.
        # pip marks a package that came from a local directory with "dir_info".
        if '"dir_info"' in _read_text(dist_info, "direct_url.json"):
            continue
        lines = _read_text(dist_info, "RECORD").splitlines()
        names.update(line.partition(",")[0].partition("/")[0] for line in lines)
    return names


def _read_text(*path: str) -> str:
    """Returns a file's text, or "" if the file cannot be read."""
    with contextlib.suppress(OSError), open(os.path.join(*path), errors="replace") as file:
        return file.read()
    return ""


def candidate_modules(directory: str) -> Iterator[str]:
    """Yields the names of the modules that may hold the entry point, most likely first."""

    def has(*path: str) -> bool:
        return os.path.exists(os.path.join(directory, *path))

    if has("main.py"):
        yield "main"
    authored = sorted(
        set(os.listdir(directory)) - installed_names(directory) - set(_COMMAND_SCRIPTS)
    )
    scripts = [name[:-3] for name in authored if name.endswith(".py") and name[0] not in "._"]
    if len(scripts) == 1 and scripts[0] not in ("main", *_CONVENTIONAL_MODULES):
        yield scripts[0]
    for module in _CONVENTIONAL_MODULES:
        path = (module.replace(".", "/") + ".py").split("/")
        if path[0] in authored and has(*path):
            yield module.removesuffix(".__init__")
    for name in authored:
        is_django_project = any(has(name, file) for file in ("settings.py", "settings", "urls.py"))
        if is_django_project:
            yield from (f"{name}.{kind}" for kind in ("wsgi", "asgi") if has(name, kind + ".py"))


def unload_flask_if_overridden(directory: str) -> bool:
    """Unloads the preloaded Flask if the package has another version of Flask or its dependencies.

    The next import then finds the package's version. Returns whether Flask was unloaded.
    """
    if "flask" not in sys.modules or not os.path.isdir(directory):
        return False
    entries = os.listdir(directory)
    bundled = (library for library in _PRELOADED_LIBRARIES if library in entries)
    if not any(_is_overridden(library, directory, entries) for library in bundled):
        return False
    for module in list(sys.modules):
        if module.partition(".")[0] in _PRELOADED_LIBRARIES:
            del sys.modules[module]
    return True


def _is_overridden(library: str, directory: str, entries: list[str]) -> bool:
    """Reports whether the package has a different version of a library that is already imported."""
    file = getattr(sys.modules.get(library), "__file__", None)
    if not file or not os.path.isfile(os.path.join(directory, library, "__init__.py")):
        return False
    site_packages = os.path.dirname(os.path.dirname(file))
    # The name of a metadata folder includes the version, as in flask-3.0.0.dist-info.
    dist_infos = (entry for entry in entries if entry.lower().startswith(library + "-"))
    return not any(os.path.exists(os.path.join(site_packages, name)) for name in dist_infos)
