"""Raises a forked runtime's walls. What they are is decided in Go, by sandbox.Spec.Copy."""

from __future__ import annotations

import base64
import contextlib
import ctypes
import os
import resource
import signal
import socket
import struct
from collections.abc import Iterator
from typing import Any

Order = dict[str, Any]

_libc = ctypes.CDLL(None, use_errno=True)
# These have the same numbers on every architecture.
_LANDLOCK_CREATE, _LANDLOCK_ADD, _LANDLOCK_RESTRICT = 444, 445, 446
_PDEATHSIG, _DUMPABLE, _SECCOMP, _CAPBSET_DROP, _NO_NEW_PRIVS = 1, 4, 22, 24, 38
_SET_FILTER = 1
_PATH_BENEATH, _FILTER_MODE, _CAPABILITY_VERSION, _DETACH = 1, 2, 0x20080522, 2
# Looking these up here spares each copy the work.
_functions = {
    name: getattr(_libc, name) for name in ("capset", "mount", "prctl", "syscall", "umount2")
}


def _call(name: str, *arguments: int | bytes) -> int:
    words = [ctypes.c_ulong(each) if isinstance(each, int) else each for each in arguments]
    result: int = _functions[name](*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def _prctl(option: int, first: int, second: int | bytes = 0) -> None:
    _call("prctl", option, first, second, 0, 0)


def _write(files: list[list[str]]) -> None:
    for path, content in files:
        fd = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
        os.write(fd, content.encode())
        os.close(fd)


def _mount(mounts: list[dict[str, Any]]) -> None:
    for m in mounts:
        kind = m["Type"].encode()
        _call("mount", kind, m["Target"].encode(), kind, m["Flags"], m["Options"].encode())


def clone(system_call: int, flags: int) -> int:
    """Forks with flags that os.fork does not take. The child must call os.fork before much else."""
    return _call("syscall", system_call, flags, 0, 0, 0, 0)


def enter(order: Order, cgroups: list[int], report: socket.socket) -> None:
    for fd in cgroups:
        os.write(fd, b"0")
        os.close(fd)
    _write(order["IDMaps"] or [])
    with contextlib.suppress(OSError):  # in a user namespace it can only be covered
        _call("umount2", b"/proc", _DETACH)
    _mount(order["Mounts"])
    _write(order["Files"])
    _mount(order["Remounts"])
    socket.sethostname(order["Hostname"])
    _demote(order)
    os.chdir(order["Dir"])
    if order["Landlock"]:
        _restrict_files(order["Landlock"])
    if order["Firewall"]:
        _install_firewall(order["Firewall"], report)
    else:
        report.send(b"!")  # the kernel adds this process's id
    if order["Filter"]:
        with _seccomp_program(order["Filter"]) as program:
            _prctl(_SECCOMP, _FILTER_MODE, program)


@contextlib.contextmanager
def _seccomp_program(encoded: str) -> Iterator[bytes]:
    """Gives a struct sock_fprog, which points into a buffer that lasts as long as the context."""
    instructions = ctypes.create_string_buffer(base64.b64decode(encoded))
    yield struct.pack("HP", len(instructions) // 8, ctypes.addressof(instructions))


def _install_firewall(firewall: dict[str, Any], report: socket.socket) -> None:
    with _seccomp_program(firewall["Program"]) as program:
        listener = _call("syscall", firewall["SystemCall"], _SET_FILTER, firewall["Flags"], program)
    # The firewall's filter lets a message with this flag through. The next filter refuses the flag.
    rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))
    report.sendmsg([b"!"], [rights], socket.MSG_FASTOPEN)
    os.close(listener)


def _demote(order: Order) -> None:
    for which, most in order["Limits"].items():
        with contextlib.suppress(ValueError):  # if it is lower already
            resource.setrlimit(int(which), (most, most))
    drop, capability = _functions["prctl"], 0
    while drop(_CAPBSET_DROP, ctypes.c_ulong(capability), None, None, None) == 0:
        capability += 1
    if (uid := order["UID"]) != os.getuid():
        gid = order["GID"]
        for output in (1, 2):  # opening /dev/stdout asks whose the pipe is
            os.fchown(output, uid, gid)
        os.setgroups([])
        os.setresgid(gid, gid, gid)
        os.setresuid(uid, uid, uid)
    _call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))
    _prctl(_NO_NEW_PRIVS, 1)
    _prctl(_DUMPABLE, 1)  # as after an exec, or /proc/self would be root's


def _restrict_files(landlock: dict[str, Any]) -> None:
    handled = (landlock[name] for name in ("Handled", "HandledNetwork", "Scoped"))
    attributes = struct.pack("QQQ", *handled)
    ruleset = _call("syscall", _LANDLOCK_CREATE, attributes, len(attributes), 0)
    for rule in landlock["Rules"]:
        fd = os.open(rule["Path"], os.O_PATH)
        beneath = struct.pack("=Qi", rule["Access"], fd)
        _call("syscall", _LANDLOCK_ADD, ruleset, _PATH_BENEATH, beneath, 0)
        os.close(fd)
    _call("syscall", _LANDLOCK_RESTRICT, ruleset, 0)
    os.close(ruleset)


def die_with_parent() -> None:
    _prctl(_PDEATHSIG, signal.SIGKILL)
