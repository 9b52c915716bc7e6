"""`init` runs a demo and writes an export script. Each script here has passed its rehearsal against the demo."""

import contextlib
import subprocess
import sys

import pytest
import torch

import exportable
from exportable.cli import main
from exportable.errors import ExportableError
from exportable.verify.demo import drafting

NETS = """\
import torch
from torch import nn


class Encoder(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.embed, self.places = nn.Embedding(10, width), nn.Embedding(24, width)

    def forward(self, ids, mask=None):
        x = self.embed(ids) + self.places(torch.arange(ids.shape[1]))
        return x if mask is None else x * mask[..., None]


class Tagger(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.encoder, self.head = Encoder(width), nn.Linear(width, 10)

    def forward(self, ids):
        return self.head(self.encoder(ids)), None

    @torch.no_grad()
    def predict(self, ids, scale=1.0, mask=None, mode="soft"):
        assert mask.sum() >= 0
        return {"scores": self.head(self.encoder(ids, mask)) * scale, "mode": mode}

    def generate(self, ids, count):
        for _ in range(count):
            ids = torch.cat([ids, self(ids)[0][:, -1:].argmax(-1)], 1)
        return ids

    def tag(self, text):
        return self.encoder(torch.tensor([[len(word) for word in text.split()]])).tolist()


class Skip(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up = nn.Conv2d(3, 2, 4, 4), nn.ConvTranspose2d(2, 3, 4, 4)

    def forward(self, image):
        return torch.cat([image, self.up(self.down(image))], 1)
"""
START = "import sys\nimport torch\nfrom nets import Skip, Tagger\n"
WITH_OPTIONS = """\
import argparse
import os

import torch

from nets import Tagger


def main(args):
    state = torch.load(args.checkpoint)
    for key in list(state):
        state[key.replace("module.", "")] = state.pop(key)
    if args.wide:
        tagger = Tagger(8)
    else:
        tagger = Tagger(args.width).cuda()
    tagger.load_state_dict(state)
    print("loaded", tagger)
    os.remove("notes.txt")
    for length in (5, 7):
        ids = torch.arange(length)[None].cuda()
        scores = tagger.predict(ids, 0.5, mask=ids > 1)["scores"]
        torch.save(scores, "result.pt")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--checkpoint")
    parser.add_argument("--width", type=int, default=4)
    parser.add_argument("--wide", action="store_true")
    main(parser.parse_args())
"""


@pytest.fixture
def project(repo, warm_worker, monkeypatch):
    monkeypatch.setattr(drafting, "Worker", lambda *_: contextlib.nullcontext(warm_worker))
    monkeypatch.chdir(repo.root)
    return repo.write("nets.py", NETS)


def init(project, demo, run="demo.py", **options):
    project.write("demo.py", demo)
    return exportable.init(run, **{"exporter": "torchscript", **options})


def test_from_a_demo_to_a_confirmed_graph_with_no_other_flag(project, capsys):
    nets = {}
    exec(NETS, nets)
    torch.save({f"module.{key}": value for key, value in nets["Tagger"](6).state_dict().items()}, "tagger.pt")
    project.write("demo.py", WITH_OPTIONS).write("notes.txt", "mine").write("pyproject.toml", "[project]\n")
    before = project.files()

    assert main(["init", "--run", "python demo.py --checkpoint tagger.pt --width 6", "-q"]) == 0

    after = project.files()
    assert {path: after[path] for path in before} == before
    assert {path.name for path in after.keys() - before.keys()} == {"export.py", "export_inputs.pt", "exportable.toml"}
    script = (project.root / "export.py").read_text()
    assert 'return self.model.predict(ids, scale=0.5, mask=mask)["scores"]' in script
    assert "tagger = Tagger(6)" in script and 'torch.load("tagger.pt"' in script and "dynamo=True" in script
    assert not any(word in script for word in ("args", "Tagger(8)", "print", "remove"))
    assert (project.root / "exportable.toml").read_text().splitlines() == [
        'script = "export.py"',
        'samples = ["export_inputs.pt"]',
        'axes = ["length=1:24"]',
        'entry-points = ["nets.py:Tagger.predict"]',
    ]
    shapes = [list(sample["ids"].shape) for sample in torch.load("export_inputs.pt")]
    assert shapes == [[2, 7], [1, 5], [1, 7]]
    out = capsys.readouterr().out
    assert "Encoder.forward (204 weights; inside Tagger.predict)" in out and "exportable fix . --verify" in out

    assert main(["fix", ".", "--verify", "-q"]) == 0
    assert "Confirmed" in capsys.readouterr().out


def test_multiples_and_weights_that_no_file_holds(project):
    result = init(project, START + "net = Skip()\nnet(torch.rand(1, 3, 16, 16))")
    assert result.inputs == {"image": {0: "batch", 2: "height", 3: "width"}}
    assert result.request.axes == ("height=4::4", "width=4::4")
    assert "export_weights.pt" in result.script.read_text() and "class " not in result.script.read_text()
    verification = exportable.verify_export(result.request)
    assert verification.confirmed and verification.exports[0].limits == {"height": "4::4", "width": "4::4"}


@pytest.mark.parametrize(
    ("body", "inputs", "axes"),
    [
        (
            "return a.sum(1) + b.sum(1)",
            "torch.rand(1, 5), torch.rand(1, 5)",
            {"a": {0: "batch", 1: "length"}, "b": {0: "batch", 1: "b_length"}},
        ),
        (
            "return torch.stack([a.repeat_interleave(4, 1), b])",
            "torch.rand(2, 5), torch.rand(2, 20)",
            {"a": {0: "batch", 1: "length"}, "b": {0: "batch", 1: "4*length"}},
        ),
        (
            "return a.view(-1, 24) @ b['table'][:24]",
            "torch.rand(1, 1, 4, 6), {'table': torch.rand(24)}",
            {"a": {0: "batch"}, "table": {0: "length"}},
        ),
    ],
    ids=["equal by chance", "a multiple", "a larger image is no larger batch"],
)
def test_axes_follow_what_the_model_takes(project, body, inputs, axes):
    project.model(body, arguments="a, b")
    assert init(project, f"import torch\nfrom model import Model\nnet = Model()\nnet({inputs})").inputs == axes


def test_images_of_one_size_share_their_axes(project):
    project.model("return a * b.mean((2, 3), keepdim=True) * torch.ones(3, 1, 1)", arguments="a, b")
    result = init(project, "import torch\nfrom model import Model\nnet = Model()\nnet(*torch.rand(2, 1, 3, 6, 8))")
    assert result.inputs["a"] == result.inputs["b"] == {0: "batch", 2: "height", 3: "width"}
    assert any("a, b share their axes" in note for note in result.notes)


def test_a_note_says_that_only_a_part_of_the_outer_call_is_exported(project):
    result = init(project, START + "net = Tagger()\nnet.tag('a few words')")
    assert "Encoder.forward is only a part of Tagger.tag. The graph will lack the rest." in result.notes


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_patch_is_judged_against_head_with_the_written_script(project, capsys, is_committed):
    def commit():
        for words in (["init", "-q"], ["add", "-A"], ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-qm."]):
            subprocess.run(["git", *words], check=True)

    demo = "import torch\nfrom model import Model\nnet = Model()\nnet(torch.rand(2, 6))"
    project.model("return x[:, : int(x.shape[1] / 2)] * self.scale", init="self.scale = nn.Parameter(torch.rand(1))")
    project.write("demo.py", demo)
    commit()
    init(project, demo)
    if is_committed:
        commit()
    source = (project.root / "model.py").read_text()
    project.write("model.py", source.replace("int(x.shape[1] / 2)", "x.shape[1] // 2"))
    assert main(["verify", "--verify", "--against", "HEAD", "-q"]) == 0, capsys.readouterr().out
    project.write("model.py", source.replace("int(x.shape[1] / 2)", "(x.shape[1] + 1) // 2"))
    assert main(["verify", "--verify", "--against", "HEAD", "-q"]) == 1
    assert "changed-behaviour" in capsys.readouterr().out


def test_a_large_example_is_made_smaller_and_kept_as_a_sample(project):
    project.model("return x[:, ::2, ::2][:, ::2, ::2].repeat_interleave(2, 1) + x[:, ::2, ::4]")
    sizes = "def sizes():\n    yield from range(513)\n"
    demo = f"import torch\nfrom model import Model\n{sizes}net = Model()\nnet(torch.rand(1, 1024, max(sizes())))"
    request = init(project, demo).request
    assert request.axes == ("height=4::4",)
    assert [list(sample["x"].shape) for sample in torch.load(request.samples[0])] == [[2, 256, 256], [1, 1024, 512]]


def test_an_example_on_which_the_model_is_slow_is_made_smaller(project):
    # The worker's clock is the model's own, so that the test waits for nothing.
    clock = "import time\n\nNOW = [0.0]\ntime.process_time = lambda: NOW[0]"
    project.model("NOW[0] += x.shape[1] / 100\nreturn x * 2", above=clock)
    request = init(project, "import torch\nfrom model import Model\nnet = Model()\nnet(torch.rand(2, 320))").request
    assert [list(sample["x"].shape) for sample in torch.load(request.samples[0])] == [[2, 80], [2, 320]]


def test_the_largest_outermost_call_is_taken_and_a_flag_chooses_another(project):
    demo = START + "pair = {'skip': Skip(), 'tagger': Tagger()}\npair['skip'](torch.rand(1, 3, 4, 4))\n"
    demo += "pair['tagger'].tag('a bc')\nwhile True:\n    pair['tagger'].generate(torch.tensor([[1]]), 20)"
    first = init(project, demo)
    assert first.call == "Skip.forward"
    assert "Tagger.tag (186 weights; not exportable: it takes no tensor)" in first.others
    assert "Tagger.generate (186 weights; a loop that calls forward for each token)" in first.others
    before = project.files()

    second = init(project, demo, call="Tagger")
    assert (second.call, second.script.name, second.config) == ("Tagger.forward", "export_2.py", None)
    assert 'model = pair["tagger"]' in second.script.read_text()
    assert before.items() <= project.files().items()


def test_a_model_that_the_demo_defines_and_trains_comes_from_the_demo(project):
    training = "net = Skip()\nfor _ in range(3):\n    net(torch.rand(2, 3, 4, 4)).sum().backward()\n"
    training += "    torch.optim.SGD(net.parameters(), 0.1).step()\nnet.eval()(torch.rand(1, 3, 8, 8))\n1 / 0"
    frozen = NETS.replace("(image))], 1)", "(image))], 1)[:, :, : int(image.shape[2] / 2)]")
    result = init(project, frozen + training)
    assert "runpy.run_path" in result.script.read_text() and "class Skip" not in result.script.read_text()
    assert any("ZeroDivisionError" in note for note in result.notes)
    assert list(torch.load("export_inputs.pt")[1]["image"].shape) == [1, 3, 8, 8]
    fixed = exportable.fix(script=result.request)
    assert fixed.confirmed and list(fixed.changes) == [project.root / "demo.py"]


def test_a_demo_below_the_root_with_a_holder_and_a_secret(repo, monkeypatch):
    """`init` starts a worker of its own here, which has the variable."""
    project = repo.write("nets.py", NETS)
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("HUB_TOKEN", "hunter2-hunter2")
    project.write("exportable.toml", 'ignore = ["squeeze"]')
    demo = """\
        import sys
        sys.path.insert(0, "..")
        import torch
        from nets import Skip

        class Pipeline:
            def __init__(self, token):
                self.net = Skip()

        if __name__ == "__main__":
            token = sys.argv[1]
            pipeline = Pipeline(token)
            pipeline.net(torch.rand(1, 3, 4, 4))
        """
    project.write("tools/show.py", demo)
    result = exportable.init(
        "show.py hunter2-hunter2", directory="tools", exporter="torchscript", python=sys.executable
    )
    script = result.script.read_text()
    assert "hunter2" not in script and 'token = os.environ["HUB_TOKEN"]' in script and "model = pipeline.net" in script
    assert 'sys.path.insert(0, "..")' in script
    assert result.script == project.root / "tools" / "export.py"
    assert 'script = "tools/export.py"' in (project.root / "exportable.toml").read_text()


@pytest.mark.parametrize(
    ("demo", "options", "message"),
    [
        ("open('missing.pt')", {}, r"the demo raised FileNotFoundError.*missing.pt.*\(at demo.py:4\)"),
        ("print('usage: demo FILE')\nsys.exit(2)", {}, "the demo exited with status 2"),
        ("Skip()(torch.rand(1, 3, 4, 4))\nSkip()(torch.rand(1, 2))", {}, r"the demo raised Runtime.*at nets.py"),
        ("Skip()", {}, "without calling a torch.nn.Module"),
        ("Skip()(torch.rand(1, 3, 4, 4)).sum().backward()", {}, "the demo only trains"),
        ("Skip()(torch.rand(1, 3, 4, 4))", {"call": "Skip.infer"}, r"not call Skip.infer. It calls:\n  Skip.forward"),
        ("Tagger().tag('a')", {"call": "tag"}, "Tagger.tag .*it takes no tensor"),
        pytest.param(
            "assert torch.cuda.is_available(), 'CUDA is required'",
            {},
            "the demo needs a GPU, and there is none here.*CUDA is required",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_an_error_names_its_cause_and_nothing_is_written(project, demo, options, message):
    with pytest.raises(ExportableError, match=message):
        init(project, START + demo, **options)
    assert {path.name for path in project.files()} == {"nets.py", "demo.py"}
