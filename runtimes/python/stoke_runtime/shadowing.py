"""Lets a project's own modules take the place of those that the warm runtime has imported."""

from __future__ import annotations

import contextlib
import os
import sys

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
# Python imports these before any script runs, so a script's own modules never replace them.
_ALWAYS_IMPORTED = {
    *sys.builtin_module_names,
    *("__main__", "abc", "codecs", "encodings", "genericpath", "io", "os", "posixpath"),
    *("site", "stat", "stoke_runtime", "zipimport"),
}
_STANDARD_DIR = os.path.dirname(os.__file__)


def unload_shadowed_modules(first_dirs: list[str], library_dirs: list[str]) -> bool:
    """Forgets each imported module for which an import would now find one of the project's files.

    first_dirs come before the standard library on sys.path, and library_dirs come after it.
    Returns whether Flask was unloaded.
    """
    shadowed: set[str] = set()
    for directory in (*first_dirs, *library_dirs):
        entries = _list_entries(directory)
        for entry in entries:
            name = entry.removesuffix(".py")
            if name not in sys.modules or name in _ALWAYS_IMPORTED:
                continue
            is_module = entry != name or os.path.isfile(f"{directory}/{name}/__init__.py")
            if is_module and _is_replaced(name, entries, directory in first_dirs):
                shadowed.add(name)

    # Flask and its dependencies hold each other's classes, so they are imported again together.
    unloads_flask = not shadowed.isdisjoint(_PRELOADED_LIBRARIES)
    if unloads_flask:
        shadowed.update(_PRELOADED_LIBRARIES)
    if shadowed:
        for module in [name for name in sys.modules if name.partition(".")[0] in shadowed]:
            del sys.modules[module]
    return unloads_flask


def _list_entries(directory: str) -> list[str]:
    with contextlib.suppress(OSError):
        return os.listdir(directory)
    return []


def _is_replaced(name: str, entries: list[str], precedes_standard_library: bool) -> bool:
    """Reports whether a directory's module differs from the imported module of that name."""
    file = getattr(sys.modules[name], "__file__", None) or ""
    is_standard = file.startswith(_STANDARD_DIR) and "-packages" not in file
    # The name of a metadata folder includes the version, as in flask-3.0.0.dist-info.
    dist_infos = [entry for entry in entries if entry.lower().startswith(name + "-")]
    if is_standard:
        # An installed backport of a standard module is meant only for versions that lack it.
        return precedes_standard_library and not dist_infos
    site_packages = os.path.dirname(os.path.dirname(file))
    return not any(os.path.exists(os.path.join(site_packages, each)) for each in dist_infos)
