"""What the tests of the graph rules share: a model around one body, fixed with a watched run."""

import torch

from support import build, findings, model
from support.exports import export_fault

SHAPES = [(2, 5, 4), (1, 7, 4), (3, 3, 4), (4, 9, 4)]
AXES = [{0: "batch", 1: "length"}]
LAYERS = """
self.lin = nn.Linear(4, 4)
self.conv = nn.Conv1d(4, 2, 1)
self.q = nn.Parameter(torch.randn(3, 4))
self.ratios = np.array([0.5, 1, 2])
self.strides = [1, 2]
"""


def source(body, above=""):
    """A model whose `forward` takes `x` of `b` by `t` by 4. ` ; ` separates lines."""
    lines = "b, t, c = x.shape ; " + body
    return model(lines.replace(" ; ", "\n"), LAYERS, above="import itertools\nimport numpy as np\n\n\n" + above)


def inputs():
    generator = torch.Generator().manual_seed(0)
    return [(torch.randn(shape, generator=generator) * scale,) for scale in (1, 0.2, 3) for shape in SHAPES]


def require_cured(before, after, exporter="torchscript"):
    """Eager results are the very same, and the graph is right where it was not."""
    original, rewritten = build(before), build(after)
    for (x,) in inputs():
        torch.testing.assert_close(rewritten(x), original(x), rtol=0, atol=0)
    assert export_fault(rewritten, inputs(), AXES, exporter, reference=original) is None, after
    assert exporter == "dynamo" or export_fault(original, inputs(), AXES, exporter)


def watched_fix(repo, body, rule, above="", exporter="torchscript"):
    """The text after the rule's first fixes, as a watched run offers them. Requires that they cure it."""
    from exportable import engine

    before = source(body, above)
    repo.write("model.py", before).script("(torch.randn(2, 5, 4),)")
    project, _ = repo._arguments("onnxruntime", {"select": (rule,)})
    observations = repo.observe()._replace(exporter=exporter)
    found = engine.check(project, observations).findings
    assert any(finding.fix for finding in found), [finding.advice for finding in found]
    applied = engine.apply(project, [finding for finding in found if finding.fix])
    assert applied.problems == []
    after = applied.project.source(repo.root / "model.py").text
    require_cured(before, after, exporter)
    return after


def reported(body, rule, above=""):
    return findings(source(body, above), rule)
