"""Opens debugpy for `stoke dev --inspect`, and tells that command where debugpy listens."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import socket
import sys

from .loader import Code


def open_debugger(announce_address: str, code: Code) -> None:
    """Opens debugpy on a free loopback port, and announces it, or announces why it did not open.

    The connection for the announcement stays open, so that `stoke dev` notices when this process
    ends.
    """
    host, _, port = announce_address.rpartition(":")
    connection = socket.create_connection((host, int(port)))
    announcement = {
        "instance": os.environ.get("STOKE_INSTANCE"),
        "code": code.path,
        "isDirectory": os.path.isdir(code.path),
    }
    importlib.invalidate_caches()  # The user may have installed debugpy since this process started.
    if importlib.util.find_spec("debugpy"):
        try:
            announcement["address"] = _listen()
        except Exception as error:
            announcement["error"] = f"debugpy did not start: {error}"
    else:
        announcement["error"] = (
            f"debugpy is not installed; run '{sys.executable} -m pip install debugpy', "
            "and start stoke dev again"
        )
    connection.sendall(json.dumps(announcement).encode() + b"\n")
    connection.detach()


def _listen() -> str:
    """Starts debugpy, and returns its HOST:PORT."""
    # This turns off a warning about breakpoints in the interpreter's own frozen modules.
    os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")
    debugpy = importlib.import_module("debugpy")
    # An editor would attach to a child process at debugpy's own port, with no mapping of paths.
    debugpy.configure(subProcess=False)
    host, port = debugpy.listen(("127.0.0.1", 0))
    return f"{host}:{port}"
