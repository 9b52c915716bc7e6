"""Inputs that belong together move together, and no others do."""

import numpy as np
import pytest
import torch

from exportable.cli.parser import parse
from exportable.cli.request import request_from
from exportable.errors import ExportableError
from exportable.worker.model.call import ExportCall
from exportable.worker.probes import inputs, relations

DYNAMIC = torch.export.Dim.DYNAMIC
SCRIPT = """\
import torch
from torch.export import Dim
from model import Model

torch.onnx.export(Model().eval(), {args}, "model.onnx", {options})
"""
RECALL = "keys = torch.cat([past, new], 1)\nreturn (keys * mask).sum(1)"
RECALL_EXAMPLE = "(torch.randn(2, 3), torch.randn(2, 5), torch.rand(2, 8))"


def call_of(function, shapes, dynamic_shapes=None):
    dynamic_shapes = dynamic_shapes or [[DYNAMIC] * len(shape) for shape in shapes]
    if function is attend:
        dynamic_shapes = [*dynamic_shapes[:2], dynamic_shapes[2:]]
    given = {"model": function, "args": tuple(map(torch.rand, shapes)), "dynamic_shapes": dynamic_shapes}
    return ExportCall(None, given, True, None)


def right_sizes(verification, name):
    return {probe.sizes[name] for probe in verification.exports[0].probes if probe.outcome == "right"}


def test_keywords_in_another_order_and_a_dynamic_int(repo):
    repo.model("return x[:count] * gain.sum() - shift.sum()", arguments="x, gain, shift, count")
    keywords = "kwargs=dict(count=3, shift=torch.randn(4), gain=torch.randn(4))"
    shapes = "dynamic_shapes=({0: Dim.DYNAMIC}, None, None, Dim.DYNAMIC)"
    repo.write("export.py", SCRIPT.format(args="(torch.randn(9),)", options=f"{keywords}, {shapes}"))
    verification = repo.verify()
    assert verification.confirmed, verification.faults
    assert len(right_sizes(verification, "count")) > 2 < len(right_sizes(verification, "x_0"))


@pytest.mark.parametrize(("names", "is_right"), [(["x", "a", "b"], True), (["x", "b", "a"], False)])
def test_a_graph_is_fed_by_the_names_of_its_inputs(repo, names, is_right):
    example = "(torch.randn(3), {'b': torch.randn(3), 'a': torch.randn(3)})"
    verification = repo.model("return x * a - b", arguments="x, a, b").script(example, {}, names).verify()
    assert verification.confirmed == is_right
    assert any("fed by name" in note for note in verification.exports[0].notes) != is_right


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("past + new", 17),
        ("new+past", 17),
        ("past + 3", 13),
        ("past + fixed", 13),
        ("2 * past - 2", 18),
        ("new + 1", 8),
    ],
)
def test_a_name_that_is_a_formula_is_followed_where_the_example_fits_it(name, size):
    call = call_of(lambda new, past, mask: 0, [(3,), (5,), (8,)], [{0: "new"}, {0: "past"}, {0: name}])
    assert inputs.make_inputs(call, {**call.example_sizes, "new": 7, "past": 10}, "redrawn")[2].shape == (size,)


def attend(new, mask, *past):
    for keys, values in zip(past[::2], past[1::2], strict=True):
        new = torch.cat([keys, new]) * mask @ torch.cat([values, new]) * new
    return new


@pytest.mark.parametrize(
    ("function", "shapes", "ties"),
    [
        (lambda x, y: x @ y, [(3, 4), (4, 4)], {"y_0": {"x_1": 1}}),
        (lambda x, y: x[::2] + y, [(8,), (4,)], {}),
        (lambda x, y: x.view(-1, 2).sum(1) + y, [(8,), (4,)], {"x_0": {"y_0": 2}}),
        (lambda a, b, c, d: (a + b, c + d), [(4,)] * 4, {"b_0": {"a_0": 1}, "d_0": {"c_0": 1}}),
        (lambda a, b, c: torch.stack([a, b, c]), [(4,)] * 3, {"b_0": {"a_0": 1}, "c_0": {"a_0": 1}}),
        (lambda x, y: x + y if len(x) == len(y) else x, [(4,), (4,)], {}),
        (lambda x, y: x + y[: len(x)], [(4,), (4,)], {}),
        (lambda x, y: x.flatten() + y, [(3, 4), (12,)], {}),
        (
            attend,
            [(3,), (8,), *[(5,)] * 8],
            {"mask_0": {"new_0": 1, "past_0_0": 1}, **{f"past_{n}_0": {"past_0_0": 1} for n in range(1, 8)}},
        ),
    ],
    ids=["matmul", "rounded", "double", "two pairs", "three", "a branch", "at least", "a product", "a cache"],
)
def test_only_axes_that_the_model_insists_on_are_tied(function, shapes, ties):
    assert relations.find_ties(call_of(function, shapes)) == ties


@pytest.mark.parametrize("total", ["past + new", "total"])
def test_a_mask_that_spans_the_past(repo, total):
    axes = {"new": {1: "new"}, "past": {1: "past"}, "mask": {1: total}}
    repo.model(RECALL, arguments="new, past, mask").script(RECALL_EXAMPLE, axes, axes)
    assert repo.verify().confirmed
    assert not repo.model(RECALL + " / int(mask.shape[1])", arguments="new, past, mask").verify().confirmed


SPLIT = "assert counts.sum() == x.shape[0]\nreturn x * torch.repeat_interleave(counts, counts)"
SPLIT_EXAMPLE = "(torch.randn(5), torch.tensor([2, 3]))"


@pytest.fixture
def split(repo):
    repo.model(SPLIT, arguments="x, counts").script(SPLIT_EXAMPLE, {"x": {0: "n"}}, ("x", "counts"))
    return repo.write("data.py", "import torch\ndef some():\n    yield torch.randn(40), torch.tensor([1, 39])\n")


def test_samples_reach_what_no_guess_does(split):
    torch.save([{"counts": torch.tensor([7, 4]), "x": torch.randn(11)}], split.root / "some.pt")
    np.savez(split.root / "one.npz", x=np.linspace(1, 2, 23), counts=[3, 20])
    verification = split.verify(samples=("data:some", "some.pt", "one.npz"))
    assert {40, 11, 23} <= right_sizes(verification, "n")
    split.model(SPLIT + " * (2 if counts[1] == 39 else 1)", arguments="x, counts")
    assert "wrong-output" in [fault.kind for fault in split.verify(samples=("data.py:some()",)).faults]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("none.pt", "no file none.pt"),
        ("data:other", "NameError"),
        ("data:[]", "holds no input"),
        ("data:torch.ones(4)", "sample 1 does not fit the export: it has no counts"),
        ("data:(torch.ones(4), torch.ones(3).long())", r"counts has the shape \[3\]"),
    ],
)
def test_bad_samples(split, source, message):
    with pytest.raises(ExportableError, match=message):
        split.verify(samples=(source,))


def test_a_sample_that_the_model_rejects_is_a_fault(split):
    faults = split.verify(samples=("data:(torch.ones(4), torch.tensor([1, 1]))",)).faults
    assert any("rejects sample 1" in fault.message for fault in faults)


def test_samples_come_from_the_flag_or_else_the_config(checkout):
    (checkout / "exportable.toml").write_text('script = "export.py"\nsamples = ["data:some"]')
    (checkout / "few.pt").touch()
    assert request_from(parse(["verify", "--verify"]), {}).samples == ("data:some",)
    assert request_from(parse(["verify", "--verify", "--samples", "few.pt"]), {}).samples == (str(checkout / "few.pt"),)


def test_a_mask_of_ones_that_the_model_may_skip_still_follows_its_input(repo):
    axes = {"x": {0: "batch"}, "mask": {0: "rows"}}
    masked = "x * mask[torch.arange(x.shape[0])] if torch.jit.is_tracing() or not mask.all() else x * 1"
    repo.script("(torch.randn(2, 8), torch.ones(2, 8, dtype=torch.long))", axes, axes)
    verification = repo.model(f"return {masked}", arguments="x, mask").verify()
    assert verification.confirmed
    assert "rows = batch" in verification.exports[0].notes[0]


@pytest.mark.parametrize(("sizes", "is_right"), [("[counts[0], counts[1]]", True), ("counts.tolist()", False)])
def test_counts_go_on_adding_up_to_their_axis(repo, sizes, is_right):
    repo.script("(torch.randn(7, 3), torch.tensor([3, 4]))", {"x": {0: "tokens"}}, ("x", "counts"))
    repo.model(f"first, second = x.split({sizes})\nreturn first.sum(0) - second.sum(0)", arguments="x, counts")
    verification = repo.verify()
    assert verification.confirmed == is_right
    assert len({probe.sizes["tokens"] for probe in verification.exports[0].probes if probe.outcome != "rejected"}) > 3
