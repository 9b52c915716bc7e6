import io
import sys
from typing import NamedTuple

import pytest

from exportable.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """An empty project, as the working folder."""
    root = tmp_path.resolve() / "repo"
    root.mkdir(exist_ok=True)
    (root / "setup.py").touch()
    monkeypatch.chdir(root)
    for name in ("NO_COLOR", "FORCE_COLOR", "GITHUB_WORKSPACE", "EXPORTABLE_DEBUG"):
        monkeypatch.delenv(name, raising=False)
    return root


@pytest.fixture
def run(checkout, capsysbinary, monkeypatch):
    def run(*words, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        try:
            status = main(words)
        except SystemExit as stop:
            status = stop.code
        out, err = capsysbinary.readouterr()
        return Ran(status, out.decode(errors="surrogateescape"), err.decode())

    return run
