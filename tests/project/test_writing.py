import errno
import os
import stat

import pytest

from exportable.config.settings import Settings
from exportable.errors import ExportableError
from exportable.project import Project
from exportable.project.writing import write
from support import posix_only


@pytest.fixture
def folder(tmp_path):
    for name in ("a.py", "b.py"):
        (tmp_path / name).write_text("old = 1\n")
    return tmp_path.resolve()


@pytest.fixture
def changed(folder):
    project = Project.load([folder], Settings(root=folder, cache=False))
    return project.changed({folder / name: b"new = 1\n" for name in ("a.py", "b.py", "helper.py")})


def listing(folder):
    return {path.name: path.read_text()[:3] for path in folder.iterdir()}


@posix_only
def test_keeps_the_mode(folder, changed):
    (folder / "a.py").chmod(0o750)
    write(changed)
    assert listing(folder) == {"a.py": "new", "b.py": "new", "helper.py": "new"}
    assert stat.S_IMODE((folder / "a.py").stat().st_mode) == 0o750


def test_a_read_only_file_stops_every_write(folder, changed):
    (folder / "b.py").chmod(0o444)
    with pytest.raises(ExportableError, match=r"b\.py: it is read-only"):
        write(changed)
    assert listing(folder) == {"a.py": "old", "b.py": "old"}


@pytest.mark.parametrize("name", ["b.py", "helper.py"])
def test_a_file_that_changed_meanwhile_is_not_overwritten(folder, changed, name):
    (folder / name).write_text("own = 1\n")
    with pytest.raises(ExportableError, match="has changed since it was read"):
        write(changed)
    assert listing(folder) == {"a.py": "old", "b.py": "old", name: "own"}


def test_a_full_disk_changes_nothing(folder, changed, monkeypatch):
    room = iter([None, None])

    def fsync(_):
        if next(room, "full"):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(ExportableError, match=r"No space left on device\. No file was changed"):
        write(changed)
    assert listing(folder) == {"a.py": "old", "b.py": "old"}


@pytest.mark.parametrize("done", [0, 1, 2])
def test_no_user_of_a_helper_is_written_before_it(folder, changed, monkeypatch, done):
    replace, left = os.replace, iter(range(done))

    def interrupted(source, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        replace(source, target)

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(changed)
    written = {name for name, text in listing(folder).items() if text == "new"}
    assert written == set(["helper.py", "a.py"][:done])


@posix_only
def test_a_link_out_of_the_paths_is_not_written_through(folder, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "c.py"
    outside.write_text("old = 1\n")
    (folder / "c.py").symlink_to(outside)
    (folder / "loop").symlink_to(folder)
    assert [path.name for path in Project.load([folder], Settings(root=folder, cache=False)).files] == ["a.py", "b.py"]
