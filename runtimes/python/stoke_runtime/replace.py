"""Replaces the runtime with another program, which inherits its listening socket."""

from __future__ import annotations

import os
import shutil
import socket
import sys
from typing import NoReturn

from .environment import OTHER_INTERPRETER, RUNTIME_DIR
from .plan import Plan

AGENT_COMMAND = [os.path.join(os.path.dirname(RUNTIME_DIR), "stoke-agent"), "server"]


def restart_command(plan: Plan) -> list[str]:
    """Returns the command line that starts the runtime again, with the plan's interpreter."""
    return [plan.get("interpreter") or sys.executable, RUNTIME_DIR]


def needs_agent(plan: Plan) -> bool:
    """Reports whether the agent must serve the plan. The project's programs must be on PATH."""
    if "requiredProgram" in plan:
        # A program that is installed on the server would not find the project's dependencies.
        search_path = os.pathsep.join(plan.get("path", [])) if "sitePackages" in plan else None
        return shutil.which(plan["requiredProgram"], path=search_path) is not None
    return "command" in plan or "static" in plan


def replace_with(
    command: list[str], listener: socket.socket, connection: socket.socket
) -> NoReturn:
    """Executes a program, and asks the fetcher on `connection` to send its load request again.

    The response has no length, so it ends only when exec closes the connection. By then this
    process's threads are gone, and none of them can accept the fetcher's next connection.
    """
    listener.set_inheritable(True)
    os.environ["STOKE_LISTEN_FD"] = str(listener.fileno())
    os.environ.pop("FLASK_RUN_FROM_CLI", None)
    if command is not AGENT_COMMAND and command[0] != sys.executable:
        os.environ[OTHER_INTERPRETER] = "1"
        # These point to the libraries of this interpreter's version.
        for name in ("PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV"):
            os.environ.pop(name, None)
    if not os.access(command[0], os.X_OK):
        raise FileNotFoundError(f"{command[0]} cannot be run")
    connection.sendall(b"HTTP/1.1 307 Temporary Redirect\r\nConnection: close\r\n\r\n")
    os.execv(command[0], command)
