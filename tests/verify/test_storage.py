"""Without a cache, the runs of a project share one private temporary folder."""

import os
import tempfile

import pytest

from exportable.verify.storage import temporary_folder, temporary_path


@pytest.fixture(autouse=True)
def _own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_a_project_has_one_folder(tmp_path):
    first, again, other = (temporary_folder(tmp_path / name, "failing") for name in ("a", "a", "b"))
    assert first == again != other
    assert set(tmp_path.iterdir()) == {first, other}


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_a_link_in_its_place_is_not_followed(tmp_path):
    (tmp_path / "mine").mkdir()
    temporary_path(tmp_path / "a", "failing").symlink_to(tmp_path / "mine")
    assert temporary_folder(tmp_path / "a", "failing").resolve() != (tmp_path / "mine").resolve()
