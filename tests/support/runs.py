import contextlib
import sys
import textwrap
from pathlib import Path

import pytest

from exportable.config.settings import Settings
from exportable.project import Project
from exportable.verify import Request, conclusion, guided_fix, trials, verify
from exportable.verify.process import Worker
from support import model

SCRIPT = """\
import torch
from model import Model

model = Model().eval()
torch.onnx.export({model}, {example}, "model.onnx", input_names={names}, dynamic_axes={axes}, {options})
"""


class Repo:
    """A model and its export script on disk."""

    def __init__(self, root):
        self.root = root

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(textwrap.dedent(text))
        return self

    def model(self, forward, **parts):
        (self.root / "model.py").write_text(model(forward, **parts))
        return self if (self.root / "export.py").exists() else self.script()

    def script(self, example="(torch.randn(2, 8),)", axes=None, names=("x",), options="dynamo=False", model="model"):
        axes = {"x": {0: "batch", 1: "length"}} if axes is None else axes
        return self.write(
            "export.py",
            SCRIPT.format(model=model, example=example, names=list(names), axes=axes or None, options=options),
        )

    def verify(self, target="onnxruntime", **request):
        return verify(*self._arguments(target, request))

    def fix(self, target="onnxruntime", **request):
        return guided_fix(*self._arguments(target, request))

    def observe(self):
        project, request = self._arguments("onnxruntime", {})
        with trials.open_trials(request, None) as session:
            return session.run(project).observations[0]

    def files(self):
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}

    @staticmethod
    def blamed(verification):
        """The text of the lines that the faults lead to."""
        return [place.code for fault in verification.faults for place in fault.places]

    def _arguments(self, target, request):
        chosen = {name: request.pop(name) for name in ("select", "unsafe_fixes") if name in request}
        project = Project.load([self.root], Settings(root=self.root, target=target, cache=False, **chosen))
        script = {} if "model" in request else {"script": "export.py"}
        return project, Request(**{**script, "python": sys.executable, "directory": self.root, **request})


@pytest.fixture(scope="session")
def warm_worker():
    with Worker(sys.executable, 900, lambda step: None) as worker:
        yield worker


@pytest.fixture
def cold_repo(tmp_path):
    """Each run starts a worker of its own, as the command does."""
    (tmp_path / "repo").mkdir(exist_ok=True)
    return Repo(Path(tmp_path / "repo").resolve())


@pytest.fixture
def advised_repo(cold_repo, warm_worker, monkeypatch):
    """Runs share one worker, so that torch is imported once."""
    monkeypatch.setattr(trials, "Worker", lambda *_: contextlib.nullcontext(warm_worker))
    return cold_repo


@pytest.fixture
def repo(advised_repo, monkeypatch):
    """Without the extra exports that look for advice."""
    monkeypatch.setattr(conclusion, "_needs_advice", lambda *_: False)
    return advised_repo
