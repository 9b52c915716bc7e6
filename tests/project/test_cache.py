"""The cache never changes a result."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from exportable import engine
from exportable.config.settings import Settings
from exportable.project import Project
from exportable.project.cache import FOLDER
from support import model


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "net.py").write_text("from util import check\n" + model("check(x)"))
    (tmp_path / "util.py").write_text("def check(t):\n    assert t.min() > 0\n")
    (tmp_path / "old.py").write_text("print 'two'\n")
    return tmp_path.resolve()


def load(folder, **settings):
    return Project.load([folder], Settings(root=folder, **settings))


def check(folder, **settings):
    return engine.check(load(folder, **settings))


def test_a_warm_run_parses_nothing_and_can_still_fix(folder, monkeypatch):
    cold = check(folder)
    assert (len(cold.findings), len(cold.problems)) == (1, 1)
    with monkeypatch.context() as patched:
        patched.delattr(Project, "source")
        assert check(folder) == cold
    assert engine.fix(load(folder)).project.changes == engine.fix(load(folder, cache=False)).project.changes != {}


def test_it_ignores_itself_and_holds_only_json(folder):
    check(folder)
    assert (folder / FOLDER / ".gitignore").read_text() == "*\n"
    files = list((folder / FOLDER).glob("[!.]*"))
    assert files and all(json.loads(line) for path in files for line in path.read_text().splitlines())


def test_no_cache_writes_none(folder):
    check(folder, cache=False)
    assert not (folder / FOLDER).exists()


def test_an_edit_elsewhere_of_the_same_size_and_time_is_seen(folder):
    check(folder)
    path = folder / "net.py"
    status = path.stat()
    path.write_text(path.read_text().replace("check(x)", "print(x)"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert check(folder).findings == []


def test_edits_to_a_few_of_many_files_are_kept_apart_and_seen(folder):
    for number in range(30):
        (folder / f"part{number}.py").write_text(f"size = {number}\n")
    check(folder)
    index = (folder / FOLDER / "index.json").read_bytes()
    for forward in ("print(x)", "check(x + 1)", "print(x)"):
        (folder / "net.py").write_text("from util import check\n" + model(forward))
        assert check(folder) == check(folder, cache=False)
    assert (folder / FOLDER / "index.json").read_bytes() == index


def test_other_settings_are_seen(folder):
    check(folder)
    assert check(folder, ignore=("data-assert",)).findings == []


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b"", lambda b: b"\xff[", lambda b: b.replace(b"check", b"chuck")]
)
def test_a_corrupt_cache(folder, damage):
    expected = check(folder)
    for path in (folder / FOLDER).glob("*.json"):
        path.write_bytes(damage(path.read_bytes()))
    assert check(folder) == expected


def test_a_cache_that_cannot_be_written(folder):
    (folder / FOLDER).write_text("in the way")
    assert check(folder) == check(folder, cache=False)


def test_concurrent_runs(folder):
    command = [sys.executable, "-m", "exportable", "check", "--output-format", "concise"]
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: subprocess.run(command, cwd=folder, capture_output=True), range(6)))
    assert {(run.returncode, run.stdout.split(b" ")[0]) for run in runs} == {(1, b"util.py:2:5:")}
    assert check(folder) == check(folder, cache=False)


def test_check_imports_neither_torch_nor_libcst(folder):
    code = (
        "import sys, exportable; assert exportable.check('.').findings; print({'torch', 'libcst'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True).stdout == "set()\n"
