"""The fork server is an interpreter that finishes its imports once, and then forks each runtime.

Stoke sends the fork server only a new connection for each runtime, and the fork server forks before
anything is read from that connection. One runtime's settings therefore never enter the memory that
later runtimes inherit.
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

from . import sandbox

# The maximum number of file descriptors that a new runtime accepts from Stoke.
_MAX_RECEIVED_FDS = 16


def serve(control_fd: int, clone_arguments: str, init_path: str) -> None:
    """Forks a runtime for each connection that arrives on the control socket.

    This function returns only in a new runtime, after that runtime has entered its sandbox.
    The fork server itself exits when Stoke closes the control socket.
    """
    system_call, flags = map(int, clone_arguments.split())
    gc.collect()
    if shared := _find_shared_state(control_fd):
        sys.exit(f"a start-up hook has left {shared}, which forked runtimes would share")
    # Without this, the garbage collector in each forked runtime would write to every inherited
    # object, and the kernel would have to copy all the shared memory pages.
    gc.freeze()
    connection_fd = _clone_for_each_connection(control_fd, system_call, flags)

    # This process is now process 1 of a new sandbox. It forks once more. The parent executes the
    # init program, and the child becomes the runtime.
    sandbox.die_with_parent()
    os.setsid()
    runtime_pid = os.fork()
    if runtime_pid != 0:
        for inherited in (1, 2, connection_fd):
            os.close(inherited)
        os.execve(init_path, [os.path.basename(init_path), str(runtime_pid)], {})
    try:
        with socket.socket(fileno=connection_fd) as connection:
            connection.setblocking(True)
            _set_up_runtime(connection)
    except BaseException as error:
        print("stoke-sandbox: cannot fork a runtime:", error, file=sys.stderr, flush=True)
        os._exit(125)


def _clone_for_each_connection(control_fd: int, system_call: int, flags: int) -> int:
    """Runs the fork server's loop. It returns only in a child, with that child's connection."""
    with socket.socket(fileno=control_fd) as control:
        control.setblocking(True)
        while True:
            _, received, _, _ = socket.recv_fds(control, 1, 1)
            if not received:
                os._exit(0)
            connection_fd = received[0]
            pid = sandbox.clone(system_call, flags)
            if pid == 0:
                return connection_fd
            with contextlib.suppress(OSError):  # Stoke may already have closed the connection
                os.write(connection_fd, b"%d\n" % pid)
            os.close(connection_fd)


def _find_shared_state(control_fd: int) -> str:
    """Describes any state that forked runtimes must not share, or returns "" if there is none.

    Start-up hooks (sitecustomize and .pth files) can leave such state. Monitoring agents often do.
    """
    if len(os.listdir("/proc/self/task")) > 1:
        return "a thread"
    descriptors = (int(name) for name in os.listdir("/proc/self/fd"))
    if any(fd > control_fd and os.path.lexists(f"/proc/self/fd/{fd}") for fd in descriptors):
        return "an open file"
    # The random module's default generator is safe, because Python reseeds it after a fork.
    reseeded = vars(random)["_inst"]
    generators = (each for each in gc.get_objects() if issubclass(type(each), random.Random))
    if any(g is not reseeded and not isinstance(g, random.SystemRandom) for g in generators):
        return "a random number generator"
    return ""


def _set_up_runtime(connection: socket.socket) -> None:
    """Reads the runtime's file descriptors and sandbox spec from Stoke, and enters the sandbox."""
    first_byte, fds, _, _ = socket.recv_fds(connection, 1, _MAX_RECEIVED_FDS)
    stdout, stderr, listener_fd, report_fd, *cgroup_fds = fds
    for received, standard in ((stdout, 1), (stderr, 2)):
        os.dup2(received, standard)
        os.close(received)
    with connection.makefile("rb") as reader:
        spec: dict[str, Any] = json.loads(first_byte + reader.readline())
        # Wait for the byte that confirms that the supervisor has adopted this sandbox.
        # The sandbox must not exit before the supervisor knows about it.
        if not reader.read(1):
            os._exit(0)
    with socket.socket(fileno=report_fd) as report:
        sandbox.enter(spec, cgroup_fds, report)
    connection.sendall(b"!")
    os.environ.update(spec["Variables"], STOKE_LISTEN_FD=str(listener_fd))
