"""The API that Stoke's Python runtime gives to the code that it runs.

The code behind a name is imported when it is first used, so that it costs other functions nothing.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from stoke_runtime.background import wait_until

__all__ = [
    "CancelledError",
    "Error",
    "FinalError",
    "Step",
    "StepError",
    "TimeoutError",
    "call",
    "enqueue",
    "publish",
    "signal",
    "start",
    "state",
    "wait_until",
    "workflow",
]

_MODULE_OF = {
    "Error": "._errors",
    **dict.fromkeys(["call", "enqueue", "publish", "signal", "start"], "._calls"),
    **dict.fromkeys(["workflow", "Step"], "._workflow"),
    **dict.fromkeys(["CancelledError", "FinalError", "StepError", "TimeoutError"], "._workflow"),
}

if TYPE_CHECKING:
    from . import state
    from ._calls import call, enqueue, publish, signal, start
    from ._errors import Error
    from ._workflow import CancelledError, FinalError, Step, StepError, TimeoutError, workflow
else:

    def __getattr__(name: str) -> object:
        if name == "state":
            return importlib.import_module(".state", __name__)
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'stoke' has no attribute {name!r}")
        value = getattr(importlib.import_module(_MODULE_OF[name], __name__), name)
        globals()[name] = value
        return value
