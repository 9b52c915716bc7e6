"""A project too large to keep in memory is read in parts, and by several processes. Neither changes a result."""

import ast
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from exportable import engine
from exportable.errors import ExportableError
from exportable.facts.tree import Tree
from exportable.index.summary import summarise
from exportable.project import parallel
from exportable.syntax.nodes import walk
from exportable.syntax.source import Source
from support import model, posix_only, project
from support.command import SHARING_A_GUARD

SAMPLES = Path(__file__).parents[2] / "samples"
ODD = '''"""
class Inner: pass
"""
import torch; LIMIT = 2
SIZE = 3  # é

@(
    torch.no_grad()
)
def decorated(x):
    return """
def hidden(): pass
"""
\f
class Inner:
    def method(self): return SIZE
if LIMIT:
    def either(): pass
else:
    def either(): return 1
try:
    def guarded(): pass
finally:
    pass
WIDTH = \\
    4'''


def trees(text):
    whole = Source(Path("odd.py"), text.encode())
    return Tree(whole), Tree(Source(whole.path, whole.data), summarise(whole.tree)["places"])


def dumped(nodes):
    return [ast.dump(node, include_attributes=True) for node in nodes]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "alone"), [("decorated", True), ("Inner.method", True), ("guarded", True), ("either", False)]
)
def test_a_definition_read_alone_is_the_one_of_the_whole_file(name, alone, newline):
    whole, partial = trees(ODD.replace("\n", newline))
    found = partial.defined(name)
    assert dumped(found) == dumped(whole.defined(name)) != []
    assert [partial.qualified_name(each) for each in found] == [name] * len(found)
    assert partial.function(found[0].body[0]) is found[0]
    assert partial.source.is_parsed is not alone
    assert found[0] in walk(partial.module)
    assert dumped([partial.module]) == dumped([whole.module])


@pytest.mark.parametrize(("name", "alone"), [("SIZE", True), ("WIDTH", True), ("LIMIT", False), ("hidden", False)])
def test_only_a_statement_with_lines_of_its_own_is_read_alone(name, alone):
    whole, partial = trees(ODD)
    found = partial.top_level(name)
    assert set(dumped(found)) <= set(dumped(whole.module.body))
    assert (len(found) == 1 and found[0].targets[0].id == name) if alone else found == partial.module.body
    assert partial.block(found[0]) is partial.module.body


@pytest.fixture
def files():
    found = {path.relative_to(SAMPLES).as_posix(): path.read_bytes() for path in SAMPLES.rglob("*.py")}
    return {**found, **SHARING_A_GUARD}


@pytest.mark.parametrize("cores", [1, 2])
def test_a_project_that_does_not_fit_gets_the_same_fixes(files, monkeypatch, cores):
    settings = {"target": "tensorrt-8", "unsafe_fixes": True}
    checked, fixed = engine.check(project(files, **settings)), engine.fix(project(files, **settings))
    assert len(fixed.project.changes) == 7
    monkeypatch.setattr("exportable.project.files.KEPT_BYTES", 0)
    monkeypatch.setattr("exportable.project.indexing.KEPT_BYTES", 0)
    monkeypatch.setattr(parallel, "_BYTES_PER_PROCESS", 1)
    monkeypatch.setattr("loky.cpu_count", lambda: cores)
    assert engine.check(project(files, **settings)) == checked
    streamed = engine.fix(project(files, **settings))
    assert (streamed.fixed, streamed.problems) == (fixed.fixed, [])
    assert streamed.project.changes == fixed.project.changes


def test_workers_run_beside_threads_and_never_run_the_callers_script(tmp_path):
    (tmp_path / "net.py").write_text(model("assert x.min() > 0"))
    script = """
import threading, exportable, loky
from exportable.project import parallel
threading.Thread(target=threading.Event().wait, daemon=True).start()
parallel._BYTES_PER_PROCESS, loky.cpu_count = 1, lambda: 2
print(len(exportable.check("net.py", cache=False).findings))
"""
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("1\n", "")


@pytest.mark.skipif(os.name == "nt", reason="there is no SIGKILL")
@posix_only
def test_workers_end_when_the_tool_is_killed():
    script = """
import os, signal, loky
from exportable.project import parallel
parallel._IDLE_SECONDS, loky.cpu_count = 1, lambda: 2
parallel.spread(lambda tool: os.kill(tool, signal.SIGKILL), [os.getpid()], 2**30)
"""
    # The pipe closes only when the workers, which share it, have ended too.
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.returncode == -signal.SIGKILL


def test_a_lost_worker_is_an_error(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    with pytest.raises(ExportableError, match="a worker process was lost"):
        parallel.spread(os._exit, [1], 2**30)
