import pytest

from exportable.cli.parser import parse
from exportable.cli.request import request_from
from exportable.config.loading import read_settings, settings_for
from exportable.config.settings import Settings
from exportable.engine.registry import selectors
from exportable.errors import ExportableError
from support.command import SAFE, TWO, lay

CONFIG = """
select = ["shapes", "data-assert"]
exclude = ["vendor"]
target = "tensorrt-8"
asserts = "delete"
script = "export.py --small"
axes = ["height=8:64:8"]
python = "env/bin/python"
per-file-ignores = { "old/*" = ["ALL"] }
"""


@pytest.mark.parametrize(
    ("name", "header"),
    [("exportable.toml", ""), ("exportable.toml", "[tool.exportable]"), ("pyproject.toml", "[tool.exportable]")],
)
def test_both_files(checkout, name, header):
    lay(checkout, {name: header + CONFIG})
    assert read_settings(checkout, selectors) == Settings(
        root=checkout,
        select=("shapes", "data-assert"),
        exclude=("vendor",),
        target="tensorrt-8",
        asserts="delete",
        script="export.py --small",
        axes=("height=8:64:8",),
        python="env/bin/python",
        per_file_ignores={"old/*": ("ALL",)},
    )
    assert settings_for(checkout, {"isolated": True}, selectors) == Settings(root=checkout)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("per_file_ignores = {}", "unknown key `per_file_ignores`; did you mean `per-file-ignores`?"),
        ('ignore = ["squeez"]', "`ignore`: unknown rule `squeez`; did you mean `squeeze`?"),
        ('per-file-ignores = { a = ["all"] }', "did you mean `ALL`?"),
        ('target = "qqq"', "choose from onnxruntime, openvino, tensorrt-10"),
        ('exclude = "vendor"', "expected a list of strings"),
        ('cache = "no"', "expected true or false"),
        ('script = "a.py"\nmodel = "a:b"', "not both"),
        ("select = [", "cannot be read as TOML"),
    ],
)
def test_a_mistake_names_the_file_and_the_cure(checkout, config, message):
    lay(checkout, {"exportable.toml": config})
    with pytest.raises(ExportableError) as caught:
        read_settings(checkout, selectors)
    assert "exportable.toml: " in str(caught.value)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", {"data-assert"}),
        ("--select squeeze", {"squeeze"}),
        ("--extend-select squeeze", {"data-assert", "squeeze"}),
        ("--ignore data-assert", set()),
        ("--select squeeze,data-assert --ignore squeeze", {"data-assert"}),
    ],
)
def test_flags_and_config_select_as_in_ruff(checkout, run, flags, expected):
    lay(checkout, {"net.py": TWO, "exportable.toml": 'ignore = ["squeeze"]'})
    out = run("check", "--output-format", "concise", *flags.split()).out
    assert {line.split()[1] for line in out.splitlines()} == expected


def test_a_typed_exclude_starts_at_the_working_folder_and_adds_to_the_config(checkout, run, monkeypatch):
    lay(checkout, {"src/a/net.py": SAFE, "src/vendor/net.py": SAFE, "src/net.py": SAFE, "exportable.toml": CONFIG})
    monkeypatch.chdir(checkout / "src")
    out = run("check", "--exclude", "a/net.py", "--output-format", "concise").out
    assert [line.partition(":")[0] for line in out.splitlines()] == ["net.py"]


def test_verify_runs_the_config_from_the_root(checkout, monkeypatch):
    lay(checkout, {"src/net.py": SAFE, "exportable.toml": CONFIG})
    monkeypatch.chdir(checkout / "src")
    request = request_from(parse(["fix", "--verify"]), {})
    assert (request.script, request.directory, request.axes) == ("export.py --small", checkout, ("height=8:64:8",))
    other = request_from(parse(["fix", "--script", "other.py"]), {})
    assert (other.script, other.directory, other.axes) == ("other.py", checkout / "src", ())


def test_the_verify_command_needs_no_flag_to_run_the_config(checkout, monkeypatch):
    lay(checkout, {"src/net.py": SAFE, "exportable.toml": CONFIG})
    monkeypatch.chdir(checkout / "src")
    request = request_from(parse(["verify", "--against", "HEAD"]), {})
    assert (request.script, request.directory, request.against) == ("export.py --small", checkout, "HEAD")
    assert request == request_from(parse(["verify", "--verify", "--against", "HEAD"]), {})
    other = request_from(parse(["verify", "--model", "net:Net()"]), {})
    assert (other.script, other.directory, other.axes) == (None, checkout / "src", ())
    with pytest.raises(ExportableError, match="nothing to run"):
        request_from(parse(["verify"]), {"isolated": True})
