"""Files as people save them."""

import codecs
import re
import subprocess

import pytest

import support
from exportable import engine
from exportable.config.settings import Settings
from exportable.project import Project
from exportable.project.patch import patch
from exportable.syntax.source import MAX_BYTES
from support import fixed_files, model

CLEAN = model("# NOTE\nlabel = 'NOTE'; y = x.unsqueeze(-1)\nassert x.min() > 0, 'NOTE'\nreturn y.squeeze(-1)")
FIXED = support.fixed(CLEAN)


def _cookie(encoding, note):
    return lambda text: f"# coding: {encoding}\n{text}".encode().replace(b"NOTE", note)


def _indented(unit):
    return lambda text: re.sub(r"(?m)^(    )+", lambda match: unit * (len(match[0]) // 4), text).encode()


STYLES = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed": lambda text: text.replace("# NOTE\n", "# NOTE\r\n").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-8": lambda text: text.replace("NOTE", "é😀\u2028").replace("label", "größe").encode(),
    "latin-1": _cookie("latin-1", b"\xe9\x85"),
    "gbk": _cookie("gbk", "张量".encode("gbk")),
    "cp932 with two spellings": _cookie("cp932", b"\x87\x90\xfa\x4a"),
    "tabs": _indented("\t"),
    "two spaces": _indented("  "),
    "form feed": lambda text: text.replace("        return y", "\f        return y").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "backslash": lambda text: text.replace("return y.", "return \\\n          y.").encode(),
    "what LibCST drops": lambda text: (text + "try: f'{1!r}'\nexcept E : pass\n\fz = 1\r").encode(),
}


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_same_fix_in_the_files_own_style(style, tmp_path):
    assert FIXED != CLEAN
    assert fixed_files({"model.py": style(CLEAN)}) == {"model.py": style(FIXED)}

    path = tmp_path.resolve() / "my modèl.py"
    path.write_bytes(style(CLEAN))
    result = engine.fix(Project.load([path], Settings(root=path.parent, cache=False)))
    subprocess.run(["git", "apply", "-"], input=patch(result.project, path.parent), cwd=tmp_path, check=True)
    assert path.read_bytes() == style(FIXED)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"print 'hello'\n", "Python 2"),
        (b"x = 1\n\0", "null byte"),
        (b"x = '\xff'\n", "not valid utf-8"),
        (b"# coding: klingon\n", "coding line"),
        (b"# coding: hex\n", "coding line"),
        (b"lazy def f(): pass\n", "cannot parse"),
        (b"x = " + b"1 + " * 300 + b"1", "nested"),
        (b"x = " + b"1 + " * 20_000 + b"1", "nested"),
        (b"x = " + b"(" * 5000 + b")" * 5000, "nested"),
        (b"x = " + b"-" * 20_000 + b"1", "nested"),
        (b"x = a" + b".b" * 20_000, "nested"),
        (b"if a: pass\n" + b"elif a: pass\n" * 400, "nested"),
        (b"#" * (MAX_BYTES + 1), "larger than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_named_and_the_run_goes_on(content, cause):
    result = engine.fix(support.project({"bad.py": content, "model.py": CLEAN}))
    [problem] = result.problems
    assert (problem.path.name, problem.fatal) == ("bad.py", False)
    assert cause in problem.message
    assert [path.name for path in result.project.changes] == ["model.py"]


def test_code_just_inside_the_limits_is_fixed():
    chain = "x = x + 1\n" * 490 + "y = " + "x + " * 180 + "x\nassert y" + ".abs()" * 80 + ".min() > 0\nreturn x"
    assert "if not _exporting():" in support.fixed(model(chain))
