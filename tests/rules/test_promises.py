"""Every rule's example keeps the promises of docs/architecture.md. benchmarks/promises.py tries all its variations."""

import random

import pytest

import support
from exportable.engine.registry import rules
from support import model, pages
from support.promises import broken_promises
from support.variations import variations

EXAMPLES = {name: pages.example(rule.page) for name, rule in rules().items()}
FIXING = {name: rules()[name] for name, one in EXAMPLES.items() if one.diff is not None and "script" not in one.options}


@pytest.mark.parametrize("rule", FIXING.values(), ids=FIXING)
def test_an_example_and_a_variation_of_it_keep_the_promises(rule, repo):
    example = pages.example(rule.page)
    plain, *others = variations(example)
    after = pages.fixed_example(rule, repo)
    assert broken_promises(plain.source, after, plain.inputs, plain.axes, **plain.options) == []
    other = random.Random(rule.name).choice(others)
    after = support.fixed(other.source, target=example.target)
    assert broken_promises(other.source, after, other.inputs, other.axes, **other.options) == [], other.name


@pytest.mark.parametrize(
    ("old", "new", "promise"),
    [
        ("return x * 2", "return x * 3", "eager"),
        ("return x", "return x.clone()", "eager"),
        ("return x * 2", "return x * (3 if self.training else 2)", "training"),
        ("return x * 2", "return x + x.detach()", "gradients"),
        ("return x * 2", "return (lambda: x * 2)()", "script"),
        ("return x * 2", "return x * 2 if x.dim() else x", "fx"),
        ("return x * 2", "return x * (2 if __name__ != '<run_path>' else 3)", "load by path"),
        ("return x * 2", "return x * (3 if torch.compiler.is_compiling() else 2)", "compile"),
        ("return x * 2", "self.n = getattr(self, 'n', 2) + torch.jit.is_tracing()\nreturn x * self.n", "eager after"),
        ("return x * 2", "return x.new_full([int(x.shape[0])], 2) * x", "torchscript with dynamic axes"),
        ("return 2**x", "return torch.special.exp2(x)", "torchscript with fixed axes"),
    ],
)
def test_each_broken_promise_is_seen(old, new, promise):
    inputs, axes = pages.inputs(["x=float32[n=2]"])
    broken = broken_promises(model(old), model(new), inputs, axes, compiled=promise == "compile")
    assert any(each.startswith(promise) for each in broken), broken
