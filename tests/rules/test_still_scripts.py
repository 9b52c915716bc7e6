"""A model that scripted before a fix that needs a run still scripts after it."""

from exportable import engine
from support.branches import scripts


def after_fixes(repo, rule, observations):
    project, _ = repo._arguments("onnxruntime", {"select": (rule,)})
    applied = engine.apply(project, engine.check(project, observations).findings)
    before, after = (each.source(repo.root / "model.py").text for each in (project, applied.project))
    assert after != before
    assert scripts(before)
    return after


def test_a_returned_input_that_is_optional(repo):
    repo.model(
        "return x.relu(), input_1",
        arguments="x, input_1: Optional[torch.Tensor] = None",
        above="from typing import Optional",
    )
    repo.script("(torch.ones(2), torch.ones(2))", axes={}, names=("x", "input_1"), options="dynamo=True")
    assert scripts(after_fixes(repo, "returned-input", repo.observe()))


def test_a_formula_that_replaces_a_tensor_of_sizes(repo):
    repo.model("sizes = torch.tensor([x.shape[1], 2])\nx = x.relu()\nn = int(sizes.prod())\nreturn x.new_ones(n)")
    assert scripts(after_fixes(repo, "size-formula", repo.observe()))
