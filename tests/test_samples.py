"""Each sample's own README command fixes it, confirms it, and changes nothing on disk."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SAMPLES = sorted(path.parent for path in (Path(__file__).parents[1] / "samples").glob("*/export.py"))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_sample_is_fixed_and_confirmed(sample, tmp_path):
    copy = shutil.copytree(sample, tmp_path / sample.name)
    command = shlex.split(re.search(r"^    exportable (.*)", (copy / "README.md").read_text(), re.MULTILINE)[1])
    files = {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()}
    done = subprocess.run([sys.executable, "-m", "exportable", *command, "--no-cache"], cwd=copy, capture_output=True)
    assert done.returncode == 1
    assert b"\nConfirmed: " in done.stderr, done.stderr.decode()
    assert {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()} == files
    subprocess.run(["git", "apply"], input=done.stdout, cwd=copy, check=True)
