"""Each sample's own README command fixes it, confirms it, and changes nothing on disk."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

SAMPLES = sorted(path.parent for path in (Path(__file__).parents[1] / "samples").glob("*/export.py"))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_sample_is_fixed_and_confirmed(sample, tmp_path, run, advised_repo, monkeypatch):
    copy = shutil.copytree(sample, tmp_path / sample.name)
    command = shlex.split(re.search(r"^    exportable (.*)", (copy / "README.md").read_text(), re.MULTILINE)[1])
    files = {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()}
    monkeypatch.chdir(copy)
    status, patch, report = run(*command, "--no-cache")
    assert status == 1
    assert "\nConfirmed: " in report, report
    assert {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()} == files
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=copy, check=True)
