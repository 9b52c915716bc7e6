"""Keeps hold of every process that a script starts, so that none outlives the run."""

from __future__ import annotations

import contextlib
import glob
import os
import signal
import stat
import subprocess
import sys
from typing import Iterator

from .libc import call

IS_LINUX = sys.platform.startswith("linux")
_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """On Linux, a descendant whose parent ends becomes this process's child, even if it has left the session."""
    if IS_LINUX:
        call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def exit_status(status: int) -> int:
    """The exit status in a result of `os.waitpid`, with a signal as its negative number."""
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def ended_children() -> Iterator[tuple[int, int]]:
    """The id and the exit status of each child that has ended since the last call. Linux only."""
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended[0], exit_status(ended[1])


def kill_descendants() -> Iterator[tuple[int, int]]:
    """Kills this process's children, and then theirs as it adopts them. Gives what `ended_children` gives."""
    while children := _children():
        for child in children:
            with contextlib.suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)
        for child in children:
            yield child, exit_status(os.waitpid(child, 0)[1])


def kill_session(leader: subprocess.Popen[bytes]) -> None:
    """Where orphans cannot be adopted: kills a process that was started in a new session, with all that it started."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader.pid)], capture_output=True, check=False)
        else:
            os.killpg(leader.pid, signal.SIGKILL)
    leader.wait()


def release_pipes() -> None:
    """In a fork that stays behind: lets go of the pipes and sockets whose end another process may be waiting for."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            mode = os.fstat(descriptor).st_mode
            if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
                os.dup2(null, descriptor)
    os.close(null)


def _children() -> list[int]:
    found = []
    for path in glob.glob("/proc/[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError), open(path, "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(path.split("/")[2]))
    return found
