import pytest

from exportable.config.adding import with_keys
from exportable.errors import ExportableError
from exportable.verify.demo.saving import save

KEYS = {"script": "export.py", "entry-points": ["né:Net"]}
LINES = 'script = "export.py"\nentry-points = ["né:Net"]\n'


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("pyproject.toml", "[tool.exportable] # ours\n[tool.ruff]", f"[tool.exportable] # ours\n{LINES}[tool.ruff]\n"),
        (
            "pyproject.toml",
            "\ufeff[tool.exportable]\r\nentry-points = []\r\n",
            '\ufeff[tool.exportable]\r\nscript = "export.py"\r\nentry-points = []\r\n',
        ),
        (
            "pyproject.toml",
            'text = """\n[tool.exportable]\n"""\n[tool.exportable.per-file-ignores]\n',
            f'text = """\n[tool.exportable]\n"""\n[tool.exportable.per-file-ignores]\n\n[tool.exportable]\n{LINES}',
        ),
        ("exportable.toml", "cache = false", f"cache = false\n{LINES}"),
        ("exportable.toml", "[per-file-ignores]\n", f"{LINES}[per-file-ignores]\n"),
    ],
)
def test_keys_are_added_and_every_byte_is_kept(tmp_path, name, before, after):
    (tmp_path / name).write_bytes(before.encode())
    assert with_keys(tmp_path, KEYS, ["model"]) == (tmp_path / name, after.encode())


def test_a_config_that_runs_something_or_has_no_room_is_left_alone(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.exportable]\nmodel = "a:B"')
    assert with_keys(tmp_path, KEYS, ["model"]) is None
    (tmp_path / "pyproject.toml").write_text("tool.exportable = { cache = false }")
    with pytest.raises(ExportableError, match="cannot add keys"):
        with_keys(tmp_path, KEYS, ["model"])


def test_a_file_that_has_appeared_is_kept_and_the_others_are_taken_back(tmp_path):
    (tmp_path / "b").write_text("mine")
    with pytest.raises(ExportableError, match="No file was changed"):
        save({tmp_path / "a": b"new", tmp_path / "b": b"new"}, (tmp_path / "exportable.toml", b""))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"b": "mine"}
