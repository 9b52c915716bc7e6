"""What the tests of the branch rules ask of every fix."""

import torch

from support import build, export_fault, fixed

AXES = [{0: "batch", 2: "height", 3: "width"}]
SIZES = [(2, 3, 8, 8), (1, 3, 7, 10), (3, 3, 13, 5), (2, 3, 4, 16)]


def images(sizes=SIZES):
    generator = torch.Generator().manual_seed(0)
    return [(torch.randn(size, generator=generator),) for size in sizes]


def scripts(source):
    try:
        torch.jit.script(build(source))
    except Exception:
        return False
    return True


def assert_same_outside_export(before, after, inputs):
    original, rewritten = build(before), build(after)
    for arguments in inputs:
        torch.testing.assert_close(rewritten(*arguments), original(*arguments), rtol=0, atol=0, equal_nan=True)
    assert scripts(after) or not scripts(before)


def assert_cured(before, inputs, exporter="torchscript", axes=AXES, warm=False, **settings):
    """The export is wrong before the fix, and right after it whichever of the first two inputs is the example."""

    def fault(source, order):
        module = build(source)
        if warm:
            module(*order[0])
        return export_fault(module, order, axes, exporter, reference=build(before), quiet=source != before)

    after = fixed(before, "branches", **settings)
    orders = [inputs, [*inputs[1:], inputs[0]]]
    if exporter == "torchscript":
        assert any(fault(before, order) for order in orders)
        assert_same_outside_export(before, after, inputs)
    for order in orders if exporter == "torchscript" else orders[:1]:
        assert (found := fault(after, order)) is None, f"{found}\n{after}"
    return after
