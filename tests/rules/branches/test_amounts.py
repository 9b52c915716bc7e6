"""Branches that adjust numbers to a small input."""

import pytest

from support import fixed, model

REFLECT = """
    length = x.shape[-1]
    paddings = margins(length)
    left, right = paddings
    most = max(left, right)
    if length <= most:
        extra = most - length + 1
        extra_right = min(right, extra)
        extra_left = extra - extra_right
        paddings = (left - extra_left, right - extra_right)
        x = F.pad(x, (extra_left, extra_right))
    return F.pad(x, paddings, "reflect")
"""
MARGINS = "def margins(length):\n    return 5, 7 + length % 2"
WINDOWS = """
def fitted(sizes, window, shift=None):
    new_window = list(window)
    if shift is not None:
        new_shift = list(shift)
    for i in range(len(sizes)):
        if sizes[i] <= window[i]:
            new_window[i] = sizes[i]
            if shift is not None:
                new_shift[i] = 0
    return new_window, new_shift


def block(x, shift):
    window, shift = fitted(x.shape[-1:], (4,), shift)
    if any(i > 0 for i in shift):
        x = x * (shift[0] + 1) + window[0] * shift[0]
    return x + window[0]
"""


def confirmed_text(repo, forward, exporter, **parts):
    options = f"dynamo={exporter == 'dynamo'}"
    repo.model(forward, **parts).script("(torch.randn(2, 3, 12),)", {"x": {2: "length"}}, options=options)
    result = repo.fix()
    assert not result.before.confirmed
    assert result.after.confirmed
    return result.project.content(repo.root / "model.py").decode()


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_a_reflection_pad_that_is_longer_than_the_input(repo, exporter):
    assert "_sym_max(most - length + 1, 0)" in confirmed_text(repo, REFLECT, exporter, above=MARGINS)


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_a_window_that_shrinks_and_loses_its_shift(repo, exporter):
    assert "_override_size(taken, 0, new_shift[i])" in confirmed_text(
        repo, "return block(block(x, (0,)), (2,))", exporter, above=WINDOWS
    )


def test_an_arm_that_must_stay_out_of_the_layers_without_a_shift(repo):
    above = WINDOWS.replace("x * (shift[0] + 1) + window[0] * shift[0]", "x + mask").replace(
        "x, shift)", "x, shift, mask)"
    )
    forward = "mask = fitted(x.shape[-1:], (4,), (2,))[1][0]\nreturn block(block(x, (0,), mask), (2,), mask)"
    assert "any(_may_hold(i > 0) for i in shift)" in confirmed_text(repo, forward, "torchscript", above=above)


@pytest.mark.parametrize("amount", ["most - length", "most - length + 5", "length + 1", "most - 2 * length"])
def test_a_shortfall_ends_where_the_branch_does(amount):
    after = fixed(model(REFLECT.replace("most - length + 1", amount), above=MARGINS), "size-branch", unsafe_fixes=True)
    assert ("_sym_max" in after) == (amount == "most - length")


@pytest.mark.parametrize("step", ["sizes[1] = 0", "sizes.pop()", "sizes[1] = x"])
def test_only_numbers_are_overridden(step):
    forward = f"n, sizes = x.shape[-1], [4, 2]\nif n < 4:\n    sizes[0] = n\n    if self.a:\n        {step}\n"
    after = fixed(model(forward + "return x * sizes[-1]", init="self.a = True"), "size-branch", unsafe_fixes=True)
    assert ("_override_size" in after) == (step == "sizes[1] = 0")
