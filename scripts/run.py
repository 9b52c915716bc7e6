"""Runs a command in this clone's own environment, which is set up on first use.

python scripts/run.py pytest
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def set_up() -> None:
    wanted = (ROOT / "pyproject.toml").read_bytes()
    stamp = ENVIRONMENT / "installed-from.toml"
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print("Setting up .venv, which takes a few minutes once.", file=sys.stderr)
    if not stamp.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    install = [str(PROGRAMS / "python"), "-m", "pip", "install", "--quiet", "--editable", ".[dev]"]
    if subprocess.run(install, cwd=ROOT, stdout=sys.stderr).returncode:
        sys.exit("pip could not install the project; its message is above.")
    stamp.write_bytes(wanted)


def main(command: list[str]) -> int:
    if not command:
        sys.exit(__doc__)
    set_up()
    path = os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", "")])
    program = shutil.which(command[0], path=path)
    if program is None:
        sys.exit(f"{command[0]}: no such command")
    environment = {**os.environ, "PATH": path, "VIRTUAL_ENV": str(ENVIRONMENT)}
    return subprocess.run([program, *command[1:]], env=environment).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
