"""A fork server: one interpreter that has done its imports, of which runtimes are copies.

It is only ever handed a connection, and forks before that is read. So it never learns
anything of one runtime that a later one would inherit.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import random
import socket
import sys
from typing import Any

from . import walls

_MOST_FILES = 16


def serve(fd: int, clone_arguments: str, init: str) -> None:
    """Returns in each new runtime, inside its sandbox. The server itself exits with its client."""
    system_call, flags = map(int, clone_arguments.split())
    gc.collect()
    if shared := _would_be_shared(fd):
        sys.exit(f"a start-up hook has left {shared}, which copies would share")
    gc.freeze()  # or each copy's collector would write to, and so copy, every page
    with socket.socket(fileno=fd) as control:
        control.setblocking(True)
        while True:
            _, received, _, _ = socket.recv_fds(control, 1, 1)
            if not received:
                os._exit(0)
            pid = walls.clone(system_call, flags)
            if pid == 0:
                break
            with contextlib.suppress(OSError):  # the client may have given up
                os.write(received[0], b"%d\n" % pid)
            os.close(received[0])
    # This is process 1 of the new sandbox. It becomes the init program, and its child the runtime.
    walls.die_with_parent()
    os.setsid()
    if runtime := os.fork():
        for inherited in (1, 2, received[0]):
            os.close(inherited)
        os.execve(init, [os.path.basename(init), str(runtime)], {})
    try:
        with socket.socket(fileno=received[0]) as connection:
            connection.setblocking(True)
            _become_runtime(connection)
    except BaseException as error:
        print("stoke-sandbox: cannot fork a runtime:", error, file=sys.stderr, flush=True)
        os._exit(125)


def _would_be_shared(control: int) -> str:
    """Looks for what sitecustomize or a .pth file may have left, as monitoring agents do."""
    if len(os.listdir("/proc/self/task")) > 1:
        return "a thread"
    descriptors = (int(name) for name in os.listdir("/proc/self/fd"))
    if any(fd > control and os.path.lexists(f"/proc/self/fd/{fd}") for fd in descriptors):
        return "an open file"
    reseeded = vars(random)["_inst"]
    generators = (each for each in gc.get_objects() if issubclass(type(each), random.Random))
    if any(g is not reseeded and not isinstance(g, random.SystemRandom) for g in generators):
        return "a random number generator"
    return ""


def _become_runtime(connection: socket.socket) -> None:
    text, files, _, _ = socket.recv_fds(connection, 1, _MOST_FILES)
    stdout, stderr, listener, report_fd, *cgroups = files
    for received, standard in ((stdout, 1), (stderr, 2)):
        os.dup2(received, standard)
        os.close(received)
    with connection.makefile("rb") as reader:
        order: dict[str, Any] = json.loads(text + reader.readline())
        if not reader.read(1):  # the supervisor must know the sandbox before that can end
            os._exit(0)
    with socket.socket(fileno=report_fd) as report:
        walls.enter(order, cgroups, report)
    connection.sendall(b"!")
    os.environ.update(order["Variables"], STOKE_LISTEN_FD=str(listener))
