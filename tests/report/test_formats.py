import io
import json
import os
import re
from itertools import pairwise

import pytest

from exportable import api
from exportable.report import formats
from exportable.report.findings import show_full
from exportable.report.terminal import Terminal
from exportable.report.text import cell_width
from exportable.result import Result
from exportable.verify import Export, Fault, Place, Verification
from support import model
from support.command import CLEAN, NEEDS_A_HELPER, SAFE, TWO, edited, lay

FORMATS = ["full", "concise", "json", "github", "sarif"]
WIDE = model('label = "图像😀"; y = x.mean(1, keepdim=True).squeeze(1)\nreturn y')


class Screen(io.StringIO):
    def isatty(self):
        return True


def test_full_marks_the_code_beside_wide_characters(checkout, run):
    lay(checkout, {"net.py": WIDE})
    lines = run("check").out.splitlines()
    code, marks = next(pair for pair in pairwise(lines) if "^" in pair[1])
    assert marks.index("^") == cell_width(code.partition("x.mean")[0])
    assert marks.count("^") == len("x.mean(1, keepdim=True).squeeze(1)")


def test_a_narrow_terminal_scrolls_the_code_and_wraps_the_words(checkout, monkeypatch):
    monkeypatch.setenv("COLUMNS", "36")
    text = model("return 1 + 2 + 3 + 4 + 5 + 6 + 7 + 8 + 9 + x[None].squeeze(0) + x.mean(1, keepdim=True).squeeze(1)")
    finding = api.check("net.py", content=text.encode()).findings[-1]
    screen = Screen()
    show_full(finding, text.splitlines(), "onnxruntime", Terminal(screen, "never"))
    lines = screen.getvalue().splitlines()
    assert max(map(len, lines)) <= 36
    code, marks = next(pair for pair in pairwise(lines) if "^" in pair[1])
    assert code[marks.index("^") :].startswith("x.mean(1")


@pytest.mark.parametrize(
    ("stream", "variable", "flag", "colored"),
    [
        (Screen, None, "auto", True),
        (Screen, "NO_COLOR", "auto", False),
        (Screen, "NO_COLOR", "always", True),
        (io.StringIO, None, "auto", False),
        (io.StringIO, "FORCE_COLOR", "auto", True),
    ],
)
def test_colour(checkout, monkeypatch, stream, variable, flag, colored):
    for name, value in {"COLUMNS": "80", "TERM": "xterm", variable or "UNUSED": "1"}.items():
        monkeypatch.setenv(name, value)
    out = stream()
    Terminal(out, flag).line(("text", "bold red"))
    assert ("\x1b[" in out.getvalue()) == colored


def test_forced_colour_does_not_spoil_a_piped_patch(checkout, run, monkeypatch):
    lay(checkout, {"net.py": SAFE})
    plain = run("fix", "--diff").out
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert run("fix", "--diff").out == plain
    colored = run("fix", "--diff", "--color", "always").out
    assert "\x1b[32m+" in colored
    assert re.sub(r"\x1b\[[\d;]*m", "", colored) == plain


@pytest.mark.skipif(os.name == "nt", reason="no such file name")
@pytest.mark.parametrize("color", ["never", "always"])
@pytest.mark.parametrize("form", FORMATS)
def test_source_and_names_stay_text(checkout, run, form, color):
    name = "::stop-commands::[red]a,b%\n::error::c\x1b]0;.py"
    lay(checkout, {name: model('assert x.all(), "[/bold] \x1b[2J \u202e ##[error]"\nreturn x')})
    status, out, err = run("check", "--output-format", form, "--color", color)
    text = re.sub(r"\x1b\[[\d;]*m", "", out + err)
    assert status == 1
    assert not re.search("[\x1b\u202e]|##\\[", text)
    commands = [line for line in text.split("\n") if line.lstrip().startswith("::")]
    assert len(commands) == (form == "github")
    if form == "full":
        assert "[/bold] \\x1b[2J" in text
    if form == "github":
        assert ",file=%3A%3Astop-commands%3A%3A[red]a%2Cb%25%0A%3A%3Aerror" in commands[0]
    if form == "json":
        assert json.loads(out)["findings"][0]["path"] == str(checkout / name)


@pytest.mark.parametrize("form", FORMATS)
def test_a_verification_stays_text(checkout, form):
    place = Place(checkout / "net.py", 3, cause="[/red]", code='print("\x1b]0;title")')
    fault = Fault("export-fails", "first\n::error::second ##[group]", (place,))
    verification = Verification((Export(None, "Net", "dynamo", faults=(fault,)),))
    stream = io.TextIOWrapper(io.BytesIO())
    formats.show(Result(()), verification, form, Terminal(stream), hints=False)
    text = stream.buffer.getvalue().decode()
    assert "[/red]" in text
    assert not re.search(r"\x1b|##\[|^\s*::error::", text, re.MULTILINE)


@pytest.mark.parametrize("source", [SAFE, WIDE, NEEDS_A_HELPER], ids=["inline", "wide", "helper"])
def test_the_edits_in_json_give_what_fix_gives(checkout, run, source):
    lay(checkout, {"net.py": source})
    (finding,) = json.loads(run("check", "--output-format", "json").out)["findings"]
    by_path = {}
    for edit in finding["fix"]["edits"]:
        keys = "line", "column", "end_line", "end_column", "content"
        by_path.setdefault((edit["path"], edit["new_file"]), []).append([edit[key] for key in keys])
    report = json.loads(run("fix", "--output-format", "json").out)
    assert (len(report["fixed"]), report["findings"], report["confirmed"]) == (1, [], False)
    assert sorted(path for path, _ in by_path) == report["changed"]
    for (path, is_new), edits in by_path.items():
        assert edited("" if is_new else source, edits) == (checkout / path).read_text(encoding="utf-8")


def test_github(checkout, run, monkeypatch):
    lay(checkout, {"net.py": SAFE})
    monkeypatch.setenv("GITHUB_WORKSPACE", str(checkout.parent))
    (line,) = run("check", "--output-format", "github").out.splitlines()
    assert line.startswith(
        "::error title=exportable (data-assert),file=repo/net.py,line=8,endLine=8,col=9,endColumn=34::"
    )


def test_sarif(checkout, run):
    lay(checkout, {"my net.py": TWO, "old.py": "print 'a'"})
    (log,) = json.loads(run("check", "--output-format", "sarif").out)["runs"]
    assert [log["tool"]["driver"]["rules"][each["ruleIndex"]]["id"] for each in log["results"]] == [
        "data-assert",
        "squeeze",
    ]
    place = log["results"][0]["locations"][0]["physicalLocation"]
    assert place["artifactLocation"] == {"uri": "my%20net.py"}
    assert place["region"] == {"startLine": 8, "startColumn": 9, "endLine": 8, "endColumn": 34}
    (change,) = log["results"][1]["fixes"][0]["artifactChanges"]
    edits = [(*each["deletedRegion"].values(), each["insertedContent"]["text"]) for each in change["replacements"]]
    assert "squeeze" not in edited(TWO, edits)
    assert len(log["invocations"][0]["toolExecutionNotifications"]) == 1


@pytest.mark.parametrize("form", ["json", "sarif"])
def test_a_clean_run_still_prints_a_document(checkout, run, form):
    lay(checkout, {"net.py": CLEAN})
    status, out, _ = run("check", "--output-format", form)
    assert status == 0
    assert "version" in json.loads(out)
