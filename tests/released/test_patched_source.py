"""Source as a release patched it, from the examples of its rules, is not patched again and takes further fixes."""

from pathlib import Path

import pytest

from support import fixed_files, model

FOLDERS = sorted(folder for folder in Path(__file__).parent.glob("[0-9]*/*") if folder.is_dir())


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_it_is_left_as_it_is_and_its_guard_is_reused(folder):
    files = {path.stem: path.read_bytes() for path in folder.iterdir()}
    assert fixed_files(files) == files
    assert fixed_files(files, folder.name.replace("_", "-"), unsafe_fixes=True) == files

    later = model("assert x.isfinite().all()\nreturn x").partition("\n\n\n")[2].replace("Model", "Later")
    after = fixed_files({**files, "model.py": files["model.py"] + f"\n\n{later}".encode()})
    assert after["model.py"].count(b"def _exporting") == 1
    assert b"if not _exporting():\n            assert x.isfinite()" in after["model.py"]
    assert all(after[name] == content for name, content in files.items() if name != "model.py")
