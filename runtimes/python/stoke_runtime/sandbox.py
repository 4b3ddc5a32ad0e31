"""Applies the sandbox layers to a forked runtime.

This module decides no policy. The Go package internal/backend/local/sandbox describes the layers,
and the runtime receives that description as JSON.
"""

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

Spec = dict[str, Any]

_libc = ctypes.CDLL(None, use_errno=True)
# These Linux constants have the same values on every architecture.
_SYS_LANDLOCK_CREATE_RULESET = 444
_SYS_LANDLOCK_ADD_RULE = 445
_SYS_LANDLOCK_RESTRICT_SELF = 446
_LANDLOCK_RULE_PATH_BENEATH = 1
_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_SECCOMP = 22
_PR_CAPBSET_DROP = 24
_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_SET_MODE_FILTER = 1
_SECCOMP_MODE_FILTER = 2
_LINUX_CAPABILITY_VERSION_3 = 0x20080522
_MNT_DETACH = 2

# The fork server looks up these C functions once, so that forked runtimes do not repeat the work.
_libc_functions = {
    name: getattr(_libc, name) for name in ("capset", "mount", "prctl", "syscall", "umount2")
}


def _call_libc(name: str, *arguments: int | bytes) -> int:
    c_arguments = [ctypes.c_ulong(each) if isinstance(each, int) else each for each in arguments]
    result: int = _libc_functions[name](*c_arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def _prctl(option: int, first: int, second: int | bytes = 0) -> None:
    _call_libc("prctl", option, first, second, 0, 0)


def _write_files(files: list[list[str]]) -> None:
    for path, content in files:
        fd = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
        os.write(fd, content.encode())
        os.close(fd)


def _mount_all(mounts: list[dict[str, Any]]) -> None:
    for mount in mounts:
        fs_type = mount["Type"].encode()
        target = mount["Target"].encode()
        _call_libc("mount", fs_type, target, fs_type, mount["Flags"], mount["Options"].encode())


def clone(system_call: int, flags: int) -> int:
    """Forks with clone flags, which os.fork does not accept. It returns 0 in the child.

    The raw system call skips Python's after-fork handling, so the child must call os.fork before it
    does much else.
    """
    return _call_libc("syscall", system_call, flags, 0, 0, 0, 0)


def enter(spec: Spec, cgroup_fds: list[int], report: socket.socket) -> None:
    """Moves this process into its cgroups, and applies every sandbox layer in the spec.

    It sends Stoke one message on the report socket, with the firewall's descriptor if there is one.
    """
    for fd in cgroup_fds:
        os.write(fd, b"0")
        os.close(fd)
    _write_files(spec["IDMaps"] or [])
    # In a user namespace, /proc cannot be unmounted. The new /proc is then mounted on top of it.
    with contextlib.suppress(OSError):
        _call_libc("umount2", b"/proc", _MNT_DETACH)
    _mount_all(spec["Mounts"])
    _write_files(spec["Files"])
    _mount_all(spec["Remounts"])
    socket.sethostname(spec["Hostname"])
    _drop_privileges(spec)
    os.chdir(spec["Dir"])
    if spec["Landlock"]:
        _restrict_files(spec["Landlock"])
    if spec["Firewall"]:
        _install_firewall(spec["Firewall"], report)
    else:
        report.send(b"!")  # the kernel attaches this process's ID to the message
    if spec["Filter"]:
        with _seccomp_program(spec["Filter"]) as program:
            _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, program)


@contextlib.contextmanager
def _seccomp_program(encoded: str) -> Iterator[bytes]:
    """Yields a struct sock_fprog for a base64-encoded seccomp filter.

    The struct points into a buffer that is valid only inside the `with` block.
    """
    instructions = ctypes.create_string_buffer(base64.b64decode(encoded))
    yield struct.pack("HP", len(instructions) // 8, ctypes.addressof(instructions))


def _install_firewall(firewall: dict[str, Any], report: socket.socket) -> None:
    with _seccomp_program(firewall["Program"]) as program:
        listener = _call_libc(
            "syscall", firewall["SystemCall"], _SECCOMP_SET_MODE_FILTER, firewall["Flags"], program
        )
    # This sendmsg must bypass the firewall's filter, because Stoke does not have the listener yet.
    # The firewall's filter lets MSG_FASTOPEN through, and a Unix socket ignores the flag.
    # The seccomp filter that is installed next forbids that flag, so the function cannot use it.
    rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))
    report.sendmsg([b"!"], [rights], socket.MSG_FASTOPEN)
    os.close(listener)


def _drop_privileges(spec: Spec) -> None:
    for limit_type, maximum in spec["Limits"].items():
        with contextlib.suppress(ValueError):  # the hard limit may already be lower
            resource.setrlimit(int(limit_type), (maximum, maximum))
    # Drop each capability from the bounding set. prctl fails after the last capability.
    prctl = _libc_functions["prctl"]
    capability = 0
    while prctl(_PR_CAPBSET_DROP, ctypes.c_ulong(capability), None, None, None) == 0:
        capability += 1
    uid = spec["UID"]
    if uid != os.getuid():
        gid = spec["GID"]
        # The new user must own the output pipes, or it could not open /dev/stdout and /dev/stderr.
        for output in (1, 2):
            os.fchown(output, uid, gid)
        os.setgroups([])
        os.setresgid(gid, gid, gid)
        os.setresuid(uid, uid, uid)
    _call_libc("capset", struct.pack("Ii", _LINUX_CAPABILITY_VERSION_3, 0), bytes(24))
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    # Make the process dumpable, as an exec would. Otherwise root would own the files in /proc/self.
    _prctl(_PR_SET_DUMPABLE, 1)


def _restrict_files(landlock: dict[str, Any]) -> None:
    handled = (landlock[name] for name in ("Handled", "HandledNetwork", "Scoped"))
    attributes = struct.pack("QQQ", *handled)
    ruleset = _call_libc("syscall", _SYS_LANDLOCK_CREATE_RULESET, attributes, len(attributes), 0)
    for rule in landlock["Rules"]:
        fd = os.open(rule["Path"], os.O_PATH)
        beneath = struct.pack("=Qi", rule["Access"], fd)
        _call_libc(
            "syscall", _SYS_LANDLOCK_ADD_RULE, ruleset, _LANDLOCK_RULE_PATH_BENEATH, beneath, 0
        )
        os.close(fd)
    _call_libc("syscall", _SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def die_with_parent() -> None:
    """Makes the kernel kill this process when its parent exits."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
