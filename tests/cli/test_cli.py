import os
import subprocess
import sys
from pathlib import Path

import pytest

from exportable import engine
from exportable.engine.registry import rules
from support.command import CLEAN, HINTED, SAFE, SHARING_A_GUARD, TWO, lay

ROOT = Path(__file__).parents[2]
EXPORT = "import torch\n\nopen('ran', 'w')\ntorch.onnx.export(None, (), 'model.onnx')\n"


def test_check_reports_and_changes_nothing(checkout, run):
    lay(checkout, {"net.py": SAFE, "fine.py": CLEAN})
    status, out, err = run("check", "--output-format", "concise")
    assert status == 1
    assert out.startswith("net.py:8:9: data-assert ")
    assert "1 finding in 1 of 3 files" in err
    assert (checkout / "net.py").read_text() == SAFE
    assert run("check", "fine.py")[:2] == (0, "")
    assert run("check", "--exit-zero", "-q") == (0, run("check").out, "")


def test_hints_are_counted_listed_on_request_and_never_fail(checkout, run):
    lay(checkout, {"net.py": HINTED})
    status, out, err = run("check")
    assert (status, out) == (0, "")
    assert "1 hint" in err
    status, out, _ = run("check", "--show-hints")
    assert status == 0
    assert "squeeze (hint)" in out


def test_fix_says_that_nothing_was_confirmed_and_names_the_script(checkout, run):
    lay(checkout, {"net.py": SAFE, "tools/to onnx.py": EXPORT, "train.py": EXPORT, "tests/test_export.py": EXPORT})
    status, _, err = run("fix", ".", "--target", "tensorrt-8")
    assert status == 0
    assert "if not _exporting():" in (checkout / "net.py").read_text()
    assert "Nothing was confirmed" in err
    assert "exportable fix . --target tensorrt-8 --script" in err
    assert "to onnx.py" in err
    assert "Nothing to fix" in run("fix").err


def test_fix_with_no_export_script_points_to_init(checkout, run):
    lay(checkout, {"net.py": SAFE, "test.py": "", "run_demo.py": ""})
    assert run("fix", ".").err.endswith("  exportable init --run run_demo.py\n  exportable fix . --verify\n")


def test_a_script_in_the_config_is_not_run_unasked(checkout, run):
    lay(checkout, {"net.py": SAFE, "export.py": "open('ran', 'w')", "exportable.toml": 'script = "export.py"'})
    assert run("check").status == 1
    assert "exportable fix . --verify" in run("fix").err
    assert run("fix", "--against", "HEAD").status == 2
    assert not (checkout / "ran").exists()


def test_an_assumed_fix_needs_the_flag_and_says_what_it_assumed(checkout, run):
    lay(checkout, {"net.py": HINTED})
    assert run("fix", "--target", "tensorrt-8").status == 1
    assert (checkout / "net.py").read_text() == HINTED
    status, _, err = run("fix", "--target", "tensorrt-8", "--unsafe-fixes")
    assert status == 0
    assert "assumed: net.py:8" in err


def test_diff_is_a_patch_that_gives_what_fix_gives(checkout, run):
    files = {"a b.py": SAFE.replace("\n", "\r\n"), **SHARING_A_GUARD}
    lay(checkout, files)
    status, out, _ = run("fix", "--diff")
    assert status == 1
    assert (checkout / "a b.py").read_bytes() == files["a b.py"].encode()
    subprocess.run(["git", "apply"], input=out.encode(), check=True, capture_output=True)
    assert (checkout / "nets/_exportable_guard.py").exists()
    assert run("fix", "--diff")[:2] == (0, "")


def test_a_file_that_does_not_parse_is_named_and_the_run_goes_on(checkout, run):
    lay(checkout, {"old.py": "print 'hello'\n", "net.py": SAFE})
    status, _, err = run("fix")
    assert status == 0
    assert "warning: old.py:1: " in err
    assert (checkout / "net.py").read_text() != SAFE


def test_named_files_get_the_findings_of_the_whole_project(checkout, run):
    helper = "def validate(x):\n    assert x.isfinite().all()\n"
    lay(
        checkout,
        {
            "lib/checks.py": helper,
            "net.py": "from lib.checks import validate\n" + CLEAN.replace("x * 2", "validate(x)"),
        },
    )
    whole = run("check")
    assert "checks.py:2" in whole.out
    assert run("check", "lib/checks.py").out == whole.out
    assert run("check", "lib", "lib/checks.py", ".").out == whole.out


def test_each_path_follows_its_own_project(checkout, run):
    lay(checkout, {"a/net.py": SAFE, "a/exportable.toml": 'ignore = ["data-assert"]', "b/net.py": SAFE})
    out = run("check", "a/net.py", "b/net.py", "--output-format", "concise").out
    assert [Path(line.partition(":")[0]) for line in out.splitlines()] == [Path("b/net.py")]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("chek", "did you mean `check`?"),
        ("fix --dif", "did you mean `--diff`?"),
        ("check --select sqeeze", "did you mean `squeeze`?"),
        ("check --target tensorrt8", "did you mean `tensorrt-8`?"),
        ("rule data_assert", "did you mean `data-assert`?"),
        ("check missing.py", "missing.py: no such file"),
        ("fix --output model.onnx", "--output needs --script"),
        ("fix --line 3", "--line needs exactly one file"),
        ("fix net.py --line 0", "a whole number from 1"),
        ("fix --verify", "--verify needs `script` or `model`"),
        ("verify --against HEAD", "nothing to run: give --script or --model, or put `script` or `model` in"),
        ("fix --script net.py --model a:b", "not allowed with"),
        ("fix --script net.py --exit-zero", "0 means confirmed"),
        ("verify --script net.py --timeout nan", "a positive number"),
        ("check --stdin-filename net.py", "goes with the path `-`"),
    ],
)
def test_a_mistake_is_explained(checkout, run, words, message):
    lay(checkout, {"net.py": SAFE})
    status, out, err = run(*words.split())
    assert (status, out) == (2, "")
    assert message in err
    assert (checkout / "net.py").read_text() == SAFE


@pytest.mark.parametrize("command", ["", "check", "fix", "verify", "rule", "server"])
def test_every_help_has_an_example(run, command):
    status, out, _ = run(*command.split(), "--help")
    assert status == 0
    assert f"examples:\n  exportable {command}" in out


def test_every_flag_is_documented(run):
    page = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")
    helps = " ".join(run(command, "--help").out for command in ("check", "fix", "verify", "rule"))
    flags = {word.rstrip(",") for line in helps.splitlines() if line.startswith("  -") for word in line.split()[:2]}
    assert {flag for flag in flags if flag.startswith("--") and flag not in page} == set()


def test_rule_lists_the_rules_and_shows_a_page(run):
    listing = run("rule").out
    assert all(name in listing for name in rules())
    assert run("rule", "squeeze").out == rules()["squeeze"].page
    assert "\x1b[" in run("rule", "squeeze", "--color", "always").out


def test_the_table_of_rules_is_current(run):
    table = run("rule", "--output-format", "markdown").out
    stale = "run: exportable rule --output-format markdown > docs/rules.md"
    assert (ROOT / "docs/rules.md").read_text(encoding="utf-8") == table, stale


def test_check_imports_nothing_heavy(checkout):
    lay(checkout, {"net.py": SAFE})
    program = "import sys; from exportable.cli import main; main(['check']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "data-assert:" in loaded
    assert not {"torch", "libcst", "rich", "pygls", "exportable.verify"} & set(loaded)


def test_a_closed_pipe_is_no_error(checkout):
    lay(checkout, {"net.py": SAFE})
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "exportable", "check"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


class TestStdin:
    FIX = ("fix", "-", "--stdin-filename", "net.py")

    def test_prints_the_fixed_text_and_leaves_the_file(self, checkout, run):
        lay(checkout, {"net.py": CLEAN})
        text = ("# coding: latin-1\n# é\n" + SAFE).replace("\n", "\r\n").encode("latin-1")
        status, out, err = run(*self.FIX, "--quiet", stdin=text)
        assert (status, err) == (0, "")
        assert out.encode(errors="surrogateescape").startswith(text[:30])
        assert "if not _exporting():\r\n" in out
        assert (checkout / "net.py").read_text() == CLEAN

    def test_line_fixes_one_finding(self, run):
        status, out, _ = run(*self.FIX, "--line", "10", stdin=TWO.encode())
        assert status == 0
        assert "squeeze" not in out
        assert "_exporting" not in out
        assert run(*self.FIX, "--line", "9", stdin=TWO.encode()).out == TWO

    def test_check(self, run):
        assert run("check", "-", stdin=SAFE.encode()).status == 1

    @pytest.mark.parametrize(
        ("flags", "config", "text", "expected"),
        [
            ([], "", "def half(", 0),
            ([], 'exclude = ["net.py"]', SAFE, 0),
            ([], "selcet = []", SAFE, 2),
            (["--no-such-flag"], "", SAFE, 2),
            (["--line", ""], "", SAFE, 2),
            (["--script", "export.py"], "", SAFE, 2),
        ],
    )
    def test_the_text_is_never_lost(self, checkout, run, flags, config, text, expected):
        lay(checkout, {"exportable.toml": config})
        assert run(*self.FIX, *flags, stdin=text.encode())[:2] == (expected, text)

    def test_not_even_to_a_bug(self, run, monkeypatch):
        monkeypatch.setattr(engine, "fix", lambda *arguments: 1 / 0)
        status, out, err = run(*self.FIX, stdin=SAFE.encode())
        assert (status, out) == (2, SAFE)
        assert "ZeroDivisionError" in err
