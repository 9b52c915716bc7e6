"""The hooks through real pre-commit, which installs this project from a git repository into a new environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support import model
from support.command import NEEDS_A_HELPER, lay

ROOT = Path(__file__).parents[2]
PUBLISHED = ("exportable", "rules", "pyproject.toml", "README.md", ".pre-commit-hooks.yaml")
FILES = {
    "exportable.toml": 'exclude = ["vendored"]\nscript = "export.py"\n',
    "export.py": "open('ran', 'w')\n",
    "net.py": model("check(x)\nreturn x", above="from util import check"),
    "util.py": "def check(t):\n    assert t.min() > 0\n",
    "vendored/net.py": model("assert x.min() > 0\nreturn x"),
    "first.py": NEEDS_A_HELPER,
    "second.py": NEEDS_A_HELPER,
}


def committed(folder):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "start"]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)


def test_the_hooks_check_and_fix_only_the_given_files(tmp_path):
    tool, checkout = tmp_path / "tool", tmp_path / "repo"
    tool.mkdir()
    for name in PUBLISHED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, tool / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, tool)
    committed(tool)
    lay(checkout, FILES)
    committed(checkout)

    given = ["util.py", "vendored/net.py", "first.py", "second.py"]
    command = [sys.executable, "-m", "pre_commit", "try-repo", str(tool), "--verbose", "--files", *given]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)

    assert done.returncode == 1, done.stdout + done.stderr
    assert "- hook id: exportable-check" in done.stdout
    assert "files were modified by this hook" in done.stdout
    changed = {name for name, text in FILES.items() if (checkout / name).read_text() != text}
    assert changed == {
        "util.py",
        "first.py",
        "second.py",
    }  # only net.py, which was not given, shows that util.py counts
    assert not (checkout / "ran").exists()
