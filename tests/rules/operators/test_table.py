"""Each entry of the table against the operator that it stands for, on the samples of torch's own database.

Each is also exported once. benchmarks/census/cure.py exports every sample.
"""

import ast
import importlib
import math
import re
import sys
from collections import defaultdict
from functools import cache
from itertools import islice
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from exportable_rules.operators import census
from exportable_rules.operators.swapping import faults
from exportable_rules.operators.table import edge_values, every_swap, layer_calls, random_numbers
from support.exports import UsedLater, export_fault, used_later

sys.path.append(str(Path(__file__).parents[3] / "benchmarks" / "census"))

pytestmark = pytest.mark.filterwarnings("ignore")

SWAPS = [swap for swap in every_swap() if swap not in random_numbers.SWAPS + layer_calls.SWAPS]
QUESTIONS = {
    "tensor": torch.is_tensor,
    "sized": lambda _: True,
    "length": lambda x, axis: x.shape[axis],
    "shape": lambda x: x.shape,
    "mixed": lambda tensors: len({x.dtype for x in tensors}) > 1,
}
EMPTY = torch.empty(0)
# Where equal values tie, torch does not say which index it gives.
ANY_INDEX = {"kthvalue", "mode"}


def name_of(swap):
    return f"{swap.operators.split()[0]} {swap.needed} {swap.when} {swap.serves}"[:70].strip()


@cache
def samples_by_operator():
    found = defaultdict(list)
    for name, samples in importlib.import_module("samples").database(count=12).items():
        found[name.partition("/")[0].replace("nn.functional.", "F.")].append(samples)
    return found


@cache
def samples_of(operator):
    makers = samples_by_operator().get(operator, ())
    torch.manual_seed(0)
    # torch's database searches the whole stack for a test of its own at each call, which takes most of its time.
    with (
        mock.patch("samples.find_dynamic_axes"),
        mock.patch("torch.testing._internal.common_utils.extract_test_fn", return_value=None),
        mock.patch("torch.testing._internal.opinfo.core.extract_test_fn", return_value=None),
    ):
        return [sample for samples in makers for sample in samples()]


@cache
def compiled(text):
    modules = {
        node.value.id: importlib.import_module(f"exportable_rules.helpers.{node.value.id}")
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Attribute) and node.attr.startswith("_")
    }
    return compile(text, "<swap>", "eval"), modules


@cache
def conditions_of(swap):
    """Which of two right entries is chosen for a size is no concern here."""
    return [text for test, *_ in swap.conditions if not re.search(r"length\(|None in", text := ast.unparse(test))]


def evaluate(text, swap, function, given):
    def same(**changed):
        bound = swap.signature.bind_partial()
        bound.arguments.update({**given, **changed})
        named = {name: bound.arguments.pop(name) for name in list(bound.arguments)[1:] if name in given.keywords}
        return function(*bound.args, **bound.kwargs, **named)

    defaults = {
        name: each.default for name, each in swap.signature.parameters.items() if each.default is not each.empty
    }
    program, modules = compiled(text)
    names = {"torch": torch, "F": torch.nn.functional, "math": math, "same": same, "rest": (), **QUESTIONS, **modules}
    return eval(program, {**names, **defaults, **given})


class Given(dict):
    keywords = ()


def bound(swap, sample, change):
    """The arguments by parameter, or None if the entry is not for them."""
    args, kwargs = tree_map_only(torch.Tensor, change, (sample.args, sample.kwargs))
    if (arguments := swap.bind(args, kwargs)) is None:
        return None
    given = Given(arguments)
    given.keywords = kwargs
    try:
        fits = all(evaluate(test, swap, None, given) for test in conditions_of(swap))
    except TypeError:
        fits = False
    return given if fits else None


def tied(x):
    return (x / 4).round() if x.is_floating_point() else x.clone()


def with_values(*values):
    def change(x):
        x = x.clone()
        for index, value in enumerate(values if x.is_floating_point() and x.numel() > 3 else ()):
            x.view(-1)[(index * 7 + x.dim()) % x.numel()] = value
        return x

    return change


def emptied(x):
    return x[:0].clone() if x.dim() > 1 else x.clone()


def compared(swap, change):
    """How many samples the entry is for. Those that torch refuses once they are changed do not count."""
    count = 0
    for operator in swap.operators.split():
        for sample in samples_of(operator):
            if sample.dtype == "bool" and "bool" not in swap.serves and "truth" not in swap.case:
                continue
            given = bound(swap, sample, change)
            if given is None:
                continue
            args, kwargs = tree_map_only(torch.Tensor, change, (sample.args, sample.kwargs))
            if operator == "chunk" and len(sample.function(*args, **kwargs)) < given["chunks"]:
                continue
            try:
                expected = sample.function(*args, **kwargs)
            except (RuntimeError, IndexError, ValueError, AssertionError):
                continue
            got = evaluate(swap.replacement, swap, sample.function, given)
            assert getattr(got, "n_fields", None) == getattr(expected, "n_fields", None)
            got, expected = (tree_leaves(each)[: 1 if operator in ANY_INDEX else None] for each in (got, expected))
            message = f"{operator}{sample}: {{}}".format
            torch.testing.assert_close(got, expected, rtol=2e-4, atol=5e-4, equal_nan=True, msg=message)
            count += 1
    return count


LAYERS = [swap for swap in SWAPS if swap.operators.startswith("nn.")]
# The database has no call in these spellings. test_swapping.py, test_experts.py and test_context.py have.
FUNCTIONS = [
    swap
    for swap in SWAPS
    if swap not in LAYERS and swap.operators not in ("__floordiv__", "polygamma", "F.grouped_mm _grouped_mm")
    if not swap.parameters.endswith(("*dims", "*rest"))
    if swap.when not in ("dim is not None and dim < 0", "not use_input_stats")
]
# With an infinity or NaN, what torch gives for these is an accident of its kernel.
UNDEFINED_IF_NOT_FINITE = {"cdist", "mode", "F.grid_sample", "F.conv1d", "F.multi_margin_loss"} | {
    *"F.multilabel_margin_loss F.batch_norm F.instance_norm var_mean std_mean".split(),
    *"i0 special.i1 special.zeta polygamma igamma igammac".split(),
}
# torch refuses an infinity for these, so there is nothing to compare.
UNDEFINED_IF_NOT_FINITE |= {"linalg.pinv", "F.binary_cross_entropy"}
REFUSE_NEGATIVE_VALUES = {"F.gaussian_nll_loss"}
# torch's loss of no samples is memory that it never set, and a graph cannot roll an empty axis by a remainder.
UNDEFINED_IF_EMPTY = {"F.multilabel_margin_loss", "roll"}
# For some entries of these, torch itself refuses every sample once its tensors are emptied.
REFUSE_EMPTY_TENSORS = {
    *"F.affine_grid aminmax repeat_interleave put addmv addr addbmm linalg.multi_dot F.conv_transpose1d".split(),
    *"F.conv1d F.embedding F.cosine_embedding_loss F.multi_margin_loss".split(),
}


@pytest.mark.parametrize("swap", FUNCTIONS, ids=name_of)
def test_same_results(swap):
    assert compared(swap, torch.Tensor.clone)
    operator = swap.operators.split()[0]
    # The changes below leave nothing sorted or invertible.
    if operator in ("searchsorted", "gradient", "matrix_exp") or "matrices" in swap.assumes:
        return
    if operator != "polygamma":  # At its poles torch gives a large number, and the helper infinity.
        assert compared(swap, tied)
    if "no batch" not in swap.case and (operator not in UNDEFINED_IF_EMPTY or "no axis" in swap.case):
        assert compared(swap, emptied) or operator in REFUSE_EMPTY_TENSORS
    if "infinity" not in swap.cost and operator not in UNDEFINED_IF_NOT_FINITE:
        infinities = [math.inf] if operator in REFUSE_NEGATIVE_VALUES else [math.inf, -math.inf]
        assert compared(swap, with_values(*infinities))
        assert compared(swap, with_values(math.nan))


def exportable_call(swap):
    """The replacement as a function of tensors, and the tensors, for the entry's sample with the most elements."""
    operators = swap.operators.split()
    samples = [
        sample
        for operator in operators
        for sample in samples_of(operator)
        if sample.dtype != "bool" or "bool" in swap.serves or "truth" in swap.case
        if bound(swap, sample, torch.Tensor.clone) is not None
    ]
    # An entry's other operators may have a second fault, which another entry cures.
    samples = [each for each in samples if any(each is first for first in samples_of(operators[0]))] or samples
    sample = max(samples, key=lambda each: (each.dtype == "float32", min(t.numel() for t in each.tensors or [EMPTY])))
    is_for_fill_method = operators == ["fill"] and swap.in_place
    function = (lambda x, value: x.clone().fill_(value)) if is_for_fill_method else sample.function

    def call(*tensors):
        given = iter(tensors)
        args, kwargs = tree_map_only(torch.Tensor, lambda _: next(given), (sample.args, sample.kwargs))
        arguments = Given(swap.bind(args, kwargs))
        arguments.keywords = kwargs
        return used_later(evaluate(swap.replacement, swap, function, arguments))

    return call, tuple(sample.tensors)


def exporters_of(swap):
    return {exporter for name in swap.operators.split() for exporter in faults.of_swap(swap, name)}


@pytest.mark.parametrize("swap", [swap for swap in FUNCTIONS if "torchscript" in exporters_of(swap)], ids=name_of)
def test_the_result_of_a_replacement_can_be_used_later(swap):
    call, tensors = exportable_call(swap)
    assert export_fault(call, [tensors], [{}] * len(tensors), opset_version=max(swap.opset, 17)) is None


def test_the_results_of_the_replacements_for_dynamo_alone_can_be_used_later():
    """All are in one graph, since this exporter is slow to start."""
    calls = [exportable_call(swap) for swap in FUNCTIONS if "torchscript" not in exporters_of(swap)]
    assert calls

    def all_of_them(*tensors):
        given = iter(tensors)
        return [call(*islice(given, len(own))) for call, own in calls]

    tensors = tuple(tensor for _, own in calls for tensor in own)
    assert export_fault(all_of_them, [tensors], [{}] * len(tensors), "dynamo") is None


def test_search_among_ties_infinities_and_nan():
    values = torch.tensor([-math.inf, -1, 0, 0.5, 1, 2, math.inf, math.nan])
    for swap in (swap for swap in SWAPS if swap.operators == "searchsorted"):
        fitting = 0
        for edges in ([], [1.0], [-math.inf, 0, 0, 1, 1, 1, math.inf]):
            for right in (False, True):
                given = swap.bind([torch.tensor(edges), values], {"right": right})
                if all(evaluate(ast.unparse(test), swap, None, given) for test, *_ in swap.conditions):
                    expected = torch.searchsorted(torch.tensor(edges), values, right=right)
                    assert torch.equal(evaluate(swap.replacement, swap, None, given), expected)
                    fitting += 1
        assert fitting


def scripted(layer, sample):
    try:
        return torch.jit.script(layer)(*sample.args, **sample.kwargs)
    except RuntimeError:
        return None


@pytest.mark.parametrize("swap", LAYERS, ids=name_of)
def test_layers(swap):
    module, name = swap.replacement.split(".")
    subclass = getattr(importlib.import_module(f"exportable_rules.helpers.{module}"), name)
    assert samples_of(swap.operators)
    for sample in samples_of(swap.operators):
        layer = subclass(*sample.made[0], **sample.made[1]).eval()
        layer.load_state_dict(sample.function.state_dict())
        expected = sample.function(*tree_map_only(torch.Tensor, torch.clone, sample.args), **sample.kwargs)
        if (original := scripted(sample.function, sample)) is not None:
            torch.testing.assert_close(scripted(layer, sample), original)
        torch.testing.assert_close(layer(*sample.args, **sample.kwargs), expected, rtol=0, atol=0)
        with (
            mock.patch("torch.onnx.is_in_onnx_export", return_value=True),
            mock.patch("torch.jit.is_tracing", return_value=True),
        ):
            torch.testing.assert_close(layer(*sample.args, **sample.kwargs), expected, rtol=2e-4, atol=2e-4)
    assert export_fault(UsedLater(layer), [tuple(sample.args)], [{}] * len(sample.args), opset_version=17) is None


@pytest.mark.parametrize("swap", layer_calls.SWAPS, ids=name_of)
def test_calls_of_layers(swap):
    assert samples_of(swap.operators)
    for sample in samples_of(swap.operators):
        got = evaluate(swap.replacement, swap, None, swap.bind([sample.function, *sample.args], sample.kwargs))
        torch.testing.assert_close(got, sample.function(*sample.args, **sample.kwargs), rtol=2e-4, atol=2e-4)

    def call(*tensors):
        return used_later(evaluate(swap.replacement, swap, None, swap.bind([sample.function, *tensors], {})))

    sample.function.requires_grad_(False)
    assert export_fault(call, [tuple(sample.args)], [{}] * len(sample.args), opset_version=17) is None


@pytest.mark.parametrize(
    ("operator", "arguments"),
    [
        ("uniform", (-1, 3)),
        ("exponential", (2.0,)),
        ("cauchy", (1.0, 0.5)),
        ("log_normal", (0.5, 0.25)),
        ("geometric", (0.3,)),
    ],
)
def test_draws_follow_the_same_law(operator, arguments):
    torch.manual_seed(0)
    [swap] = [swap for swap in random_numbers.SWAPS if swap.operators == operator]
    blank, shares = torch.empty(40_000), torch.tensor([0.1, 0.4, 0.6, 0.8])
    drawn = evaluate(swap.replacement, swap, None, swap.bind([blank, *arguments], {}))
    expected = getattr(blank, f"{operator}_")(*arguments)
    torch.testing.assert_close(drawn.quantile(shares), expected.quantile(shares), rtol=0.05, atol=0.05)


@pytest.mark.parametrize(
    ("operator", "function", "arguments"),
    [
        ("multinomial", torch.multinomial, (2,)),
        ("F.gumbel_softmax", torch.nn.functional.gumbel_softmax, (0.5, False)),
        ("F.gumbel_softmax", torch.nn.functional.gumbel_softmax, (0.5, True)),
    ],
)
def test_choices_follow_the_same_law(operator, function, arguments):
    torch.manual_seed(0)
    [swap] = [swap for swap in random_numbers.SWAPS if swap.operators == operator]
    weights = torch.tensor([0.1, 0.0, 2.0, 0.7]).expand(20_000, 4)
    drawn = evaluate(swap.replacement, swap, None, swap.bind([weights, *arguments], {}))
    torch.testing.assert_close(drawn.float().mean(0), function(weights, *arguments).float().mean(0), rtol=0, atol=0.03)


def test_every_entry_is_for_a_fault_that_the_census_shows():
    measured = {row.operator for row in census.rows().values()} | {"__floordiv__"}  # as floor_divide
    measured.add("F.grouped_mm")  # torch's database has no sample, so test_experts.py shows the fault
    at_edges = edge_values.SWAPS + edge_values.LAYER_CALLS + edge_values.DRAWS  # test_edges.py shows their faults
    measured |= {name for swap in at_edges for name in swap.operators.split()}
    assert [name_of(swap) for swap in every_swap() if not measured & set(swap.operators.split())] == []
    assert [name_of(s) for s in every_swap() if not any(faults.of_swap(s, name) for name in s.operators.split())] == []


def test_the_table_is_not_empty():
    """An empty list of parameters would skip its test."""
    assert FUNCTIONS
    assert LAYERS
    assert layer_calls.SWAPS
    assert any(swap.operators == "searchsorted" for swap in SWAPS)
