"""On Linux, mounts overlays that only the script's processes see, and makes the rest of the disk read-only for them.

An overlay shows a folder as it is, at its real path, and puts every change into another folder.
"""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
import re
import stat
import struct
import sys
from pathlib import Path

from ..system.libc import call, system_call
from ..system.paths import is_within

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_MOUNT_SETATTR, _AT_CWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
# Devices and sockets work on a read-only mount, and not through an overlay.
_NOT_FOR_FILES = re.compile(r"/(proc|sys|run|dev(?!/shm))(/.*)?")


def cover(directory: str, others: list[str], open_folders: list[str], folder: str) -> dict[str, str] | None:
    """Covers the project's `directory`, the `others`, and each further folder that the user is likely to write to.

    Returns where in `folder` each overlay keeps its writes. Returns None where the project cannot be covered.
    """
    if not sys.platform.startswith("linux") or os.environ.get("EXPORTABLE_NO_OVERLAY"):
        return None
    try:
        first, *rest = _folders_to_cover(directory, others)
        if not is_within(directory, first) or not _can_copy_up(directory, first):
            return None
        is_privileged = _enter_namespace()
        _set_read_only("/proc", False)  # fails on a kernel that is too old for the last step
        # An overlay hides the folders beneath it, so they are reached through descriptors.
        handles = {path: os.open(path, os.O_PATH) for path in {folder, first, *rest, *open_folders}}
    except (OSError, ValueError):
        return None
    try:
        reach = {path: f"/proc/self/fd/{handle}" for path, handle in handles.items()}
        layers = {}
        for number, path in enumerate([first, *rest]):
            try:
                _mount_overlay(path, reach[path], os.path.join(reach[folder], str(number)), is_privileged)
                layers[path] = os.path.join(folder, str(number), "upper")
            except OSError:  # not every file system can lie under an overlay
                if path == first:
                    return None
        _set_read_only("/", True, _AT_RECURSIVE)
        for path in sorted(open_folders):
            call("mount", os.fsencode(reach[path]), os.fsencode(path), None, _BIND | _RECURSIVE, None)
        for path in ("/proc", *layers, *open_folders):
            with contextlib.suppress(OSError):  # a cache may lie on a disk that is read-only in any case
                _set_read_only(path, False)
        return layers
    finally:
        for handle in handles.values():
            os.close(handle)


def _folders_to_cover(directory: str, others: list[str]) -> list[str]:
    """The highest writable folders that hold no mount, which an overlay would hide. The project's comes first."""
    mounts = _mount_points()
    pending = []
    for path in (directory, *map(os.path.realpath, others), *mounts, *glob.glob("/*"), "/var/tmp"):
        pending += [*map(str, reversed(Path(path).parents)), path]
    pending = list(dict.fromkeys(pending))
    chosen: list[str] = []
    for path in pending:
        if _NOT_FOR_FILES.fullmatch(path) or any(is_within(path, other) for other in chosen):
            continue
        if os.path.islink(path) or not os.path.isdir(path) or not os.access(path, os.W_OK):
            continue
        if any(point != path and is_within(point, path) for point in mounts):
            with contextlib.suppress(OSError):
                pending += [inner for name in os.listdir(path) if (inner := os.path.join(path, name)) not in pending]
        else:
            chosen.append(path)
    return chosen


def _mount_points() -> list[str]:
    """The folders on which a file system is mounted. An automounter's are left out, since a look at one mounts it."""
    with open("/proc/self/mounts", "rb") as file:
        rows = [line.split() for line in file]
    points = [row[1] for row in rows if row[2] != b"autofs"]
    return [os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point)) for point in points]


def _can_copy_up(directory: str, top: str) -> bool:
    """An ordinary user's overlay can change only folders that have the user's own owner and group."""
    between = [path for path in (Path(directory), *Path(directory).parents) if Path(top) in path.parents]
    own = os.geteuid(), os.getegid()
    return own[0] == 0 or all((path.stat().st_uid, path.stat().st_gid) == own for path in between)


def _enter_namespace() -> bool:
    """Gives this process mounts of its own. Returns whether it had the privilege to do so as it was."""
    user, group, is_privileged = os.geteuid(), os.getegid(), True
    try:
        call("unshare", _NEW_MOUNTS)
    except PermissionError:
        is_privileged = False
        _try_in_fork(user, group)
        _enter_user_namespace(user, group)
    call("mount", None, b"/", None, _RECURSIVE | _PRIVATE, None)
    return is_privileged


def _try_in_fork(user: int, group: int) -> None:
    """Raises unless a user namespace works, which is tried in a fork.

    Some systems let a process into a user namespace and then deny it all rights there. There is no way back out.
    """
    child = os.fork()
    if child == 0:
        try:
            _enter_user_namespace(user, group)
            call("mount", None, b"/", None, _RECURSIVE | _PRIVATE, None)
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(child, 0)[1]:
        raise PermissionError("user namespaces are not allowed")


def _enter_user_namespace(user: int, group: int) -> None:
    call("unshare", _NEW_USERS | _NEW_MOUNTS)
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        Path("/proc/self", name).write_text(text)


def _mount_overlay(path: str, lower: str, layer: str, is_privileged: bool) -> None:
    upper, work, status = f"{layer}/upper", f"{layer}/work", os.stat(lower)
    os.makedirs(upper)
    os.mkdir(work)
    os.chmod(upper, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)  # the overlay's top folder takes after it
    options = f"lowerdir={lower},upperdir={upper},workdir={work}"
    if not is_privileged:
        options += ",userxattr"
    call("mount", b"overlay", os.fsencode(path), b"overlay", 0, options.encode())
    os.chmod(f"{work}/work", stat.S_IRWXU)  # so that it can be removed


def _set_read_only(path: str, is_read_only: bool, flags: int = 0) -> None:
    to_set, to_clear = (_READ_ONLY, 0) if is_read_only else (0, _READ_ONLY)
    attributes = ctypes.create_string_buffer(struct.pack("4Q", to_set, to_clear, 0, 0), 32)
    system_call(_MOUNT_SETATTR, _AT_CWD, os.fsencode(path), flags, attributes, len(attributes))
