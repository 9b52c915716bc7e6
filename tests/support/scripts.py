"""Writes out what `--fix-script` made, and runs it without the tool."""

import contextlib
import runpy
import sys
import warnings

import onnxruntime

from exportable.project import writing


@contextlib.contextmanager
def importing_from(*folders):
    modules, path = set(sys.modules), list(sys.path)
    sys.path[:0] = map(str, folders)
    try:
        yield
    finally:
        sys.path[:] = path
        for name in set(sys.modules) - modules:
            if (getattr(sys.modules[name], "__file__", None) or "").startswith(tuple(map(str, folders))):
                del sys.modules[name]


def run_alone(repo, fixed, monkeypatch, *folders):
    """The script's variables, and a session of the model.onnx that it wrote."""
    writing.write(fixed.project)
    monkeypatch.chdir(repo.root)
    monkeypatch.setattr(sys, "argv", ["export.py"])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    with importing_from(repo.root, *folders), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        variables = runpy.run_path("export.py", run_name="__main__")
    return variables, onnxruntime.InferenceSession("model.onnx")


def changed_lines(repo, fixed, name="export.py"):
    """The lines of a file that are new, without their indentation."""
    old = {line.strip() for line in fixed.project.original(repo.root / name).decode().splitlines()}
    new = (line.strip() for line in fixed.project.content(repo.root / name).decode().splitlines())
    return [line for line in new if line not in old]
