"""Checks that the tests of the write rules and the graph rules share."""

import torch

from support import build, export_fault, findings, fixed, model

SHAPES = [(2, 5, 6), (1, 7, 4), (3, 4, 9)]
AXES = [{0: "batch", 1: "rows", 2: "columns"}]
IMPORTS = "import copy\nimport numpy as np\nfrom torch.utils.checkpoint import checkpoint, checkpoint_sequential\n"


def source(body, init="", above=""):
    """A model whose `forward` has a fresh tensor `x` of rank 3. ` ; ` separates lines."""
    lines = "x = x * 2 ; b, h, w = x.shape ; " + body + ("" if "return" in body else " ; return x")
    return model(lines.replace(" ; ", "\n"), init, above=IMPORTS + above)


def inputs():
    generator = torch.Generator().manual_seed(0)
    return [(torch.randn(shape, generator=generator),) for shape in SHAPES]


def cured(body, forbid=(), exporter="torchscript", init="", above="", was_faulty=True, **settings):
    """Require that the export was faulty, and that the fix keeps eager results and cures it. Returns the new text."""
    before = source(body, init, above)
    after = fixed(before, select=("writes", "graph"), **settings)
    assert after != before
    original, rewritten = build(before), build(after)
    for (x,) in inputs():
        torch.testing.assert_close(rewritten(x), original(x), rtol=0, atol=0)
    if was_faulty:
        assert export_fault(original, inputs(), AXES, exporter, forbid)
    assert export_fault(rewritten, inputs(), AXES, exporter, forbid, reference=original) is None, after
    return after


def reported(body, init="", above="", **settings):
    return findings(source(body, init, above), select=("writes", "graph"), **settings)
