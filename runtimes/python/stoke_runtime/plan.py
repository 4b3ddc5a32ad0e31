"""What the fetcher has chosen to run. The Go type runtimes.Plan describes each key."""

from __future__ import annotations

from typing import TypedDict


class Plan(TypedDict, total=False):
    root: str
    files: list[str]
    export: str
    style: str
    command: str
    requiredProgram: str
    static: str
    interpreter: str
    path: list[str]
    sitePackages: str
    home: str
    homeLinks: list[str]
