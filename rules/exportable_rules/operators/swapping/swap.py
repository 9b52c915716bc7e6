"""One entry of the table."""

from __future__ import annotations

import ast
import inspect
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}


class Condition(NamedTuple):
    """One operand of the `and` in a row's `needed`, `when` or `serves`."""

    test: ast.expr
    must_be_shown: bool
    joins_guard: bool


@dataclass(frozen=True, eq=False)
class Swap:
    """Operators, and plain torch that gives the same. Of an operator's entries, the first that fits a call is taken.

    `replacement` and the conditions are Python expressions over the parameters, `torch`, `F` and `math`.
    A condition that the source does not prove joins the export guard, so other arguments keep the original call.
    TorchScript compiles the guard, so `when` and `serves` have to be written in its subset of Python.
    `questions.py` has what they can ask about the source or the run.
    """

    operators: str
    """Names below `torch`, with spaces between. `diag` is also the method, and `cumprod` also `cumprod_`.
    `F.fold` and `nn.Fold` are what they seem, `mT` is an attribute and `__or__` an operator.
    """
    parameters: str
    """As in a `def`. A call with other arguments does not fit."""
    replacement: str
    """`module._name` is a helper. `same(input=...)` is the call itself with that argument changed.
    For a layer it is the subclass to build, unless the first parameter is `layer`: then the layer's call is replaced.
    Empty where there is no fix.
    """
    serves: str = ""
    """The arguments for which this replacement is right."""
    when: str = ""
    """The arguments for which the export goes wrong, if not all. The source or a run has to show them."""
    needed: str = ""
    """Like `when`, where the replacement is right for other arguments too. So it never joins the guard."""
    case: str = ""
    """`when` and `needed` in words, to follow the operator's name."""
    fails: str = ""
    """The exporters that fail in this case, as in `torchscript<20 dynamo`. The census gives those that always do."""
    wrong: str = ""
    """Likewise those that give a wrong graph."""
    assumes: str = ""
    cost: str = ""
    """In what way the graph costs more than the operator, to follow "the graph"."""
    opset: int = 0
    """The least at which the replacement is right."""
    identity: bool = False
    """It is the same in every respect, or a helper that tests the guard itself, so it needs no guard."""
    in_any_trace: bool = False
    """It is right under `torch.jit.trace` too, so `torch.jit.is_tracing()` is all the guard that it needs."""
    scripts: bool = True
    """Whether TorchScript can compile the replacement. It is never asked to where that calls a helper."""
    rare: bool = False
    """The fault needs values that are seldom given, so only a faulty export makes it a finding."""
    in_place: bool = True
    """Whether the in-place method has the same fault."""
    word: str = ""
    """For a layer: text without which a file is not searched, where the layer's name is too common for that."""
    message: str = ""
    """The whole finding, for a fault that the census does not word. Such a row also gives the next three."""
    title: str = ""
    advice: str = ""
    hint: str = ""
    """A condition: when the finding is only a hint."""

    def without_fix(self, parameters: str, advice: str) -> Swap:
        """The same finding for a call with other parameters, which the replacement does not serve."""
        return replace(self, parameters=parameters, replacement="", advice=advice)

    @property
    def is_layer_call(self) -> bool:
        return self.parameters.startswith("layer,")

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(eval(f"lambda {self.parameters}: None"))

    @property
    def only_changes_value(self) -> bool:
        """The replacement is the same call with another number, so it is in place where the original is."""
        return self.replacement.startswith(("same(value=", "same(other=torch.full("))

    def bind(self, args: list[Any], keywords: dict[str, Any]) -> dict[str, Any] | None:
        """The arguments that were given, by parameter."""
        try:
            return self.signature.bind(*args, **{_NUMPY_KEYWORDS.get(k, k): v for k, v in keywords.items()}).arguments
        except TypeError:
            return None

    @cached_property
    def conditions(self) -> list[Condition]:
        found = []
        for text, shown, guards in (self.needed, True, False), (self.when, True, True), (self.serves, False, True):
            if text:
                test = ast.parse(text, mode="eval").body
                parts = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]
                found += [Condition(part, shown, guards) for part in parts]
        return found
