"""The conditions on sizes that torch.export assumed. The ONNX graph drops them, and is wrong where one is false."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import operator
import re
import sys
import traceback
from dataclasses import dataclass
from typing import Any, Iterator, NamedTuple

import torch
from torch.utils import _pytree

from ..model.axes import Sizes, Sum
from ..model.builders import layer_places
from ..model.call import ExportCall
from ..probes.terms import Grid
from ..protocol.printing import with_axis_names
from ..protocol.terms import Term, axis, constant
from ..protocol.verdicts import Place, Stack
from ..system.frames import causes, current_stack, distinct, is_workers, stack_in_text, user_lines, user_path
from ..system.isolation import patched
from .sympy_terms import as_term, folded

_SYMBOL = re.compile(r"\bs\d+\b")
_UNSOLVED = re.compile("solve_univariate_inequality|Expected an equality constraint|with congruences, is inconsistent")
_SYMBOLIC_MACHINERY = ("torch.fx.experimental", "torch._logging", "sympy")


@dataclass
class SizeGuard:
    expression: str
    """As torch prints it."""
    term: Term | None
    """Over the call's axes, in their order. None where a symbol or a function in it is unknown."""
    axes: list[str]
    symbols: dict[str, Sum]
    """The dimension that each symbol stands for."""
    stack: Stack
    layers: list[Place]
    """Where the layer that needed it was built."""
    is_users: bool = False
    """The user's own Python asked for it, and not one of torch's operators."""

    def holds(self, sizes: Sizes) -> bool:
        """False where it cannot be worked out."""
        if self.term is None:
            return False
        (value,) = Grid([tuple(sizes[name] for name in self.axes)]).values(self.term)
        return value is True

    def __str__(self) -> str:
        return self.expression if self.term is None else with_axis_names(self.term, self.axes)


def spelled(dimension: Sum) -> str:
    parts = [name if factor == 1 else f"{factor}*{name}" for name, factor in dimension.terms.items()]
    if dimension.offset:
        parts.append(str(dimension.offset))
    text = " + ".join(parts)
    return text if text in dimension.terms else f"({text})"


class Assumption(NamedTuple):
    """A guard as torch logged it. A script may capture its model long before the export call says what the axes are."""

    environment: Any
    guard: Any
    stack: Stack
    trace: str
    is_users: bool


def resolved(call: ExportCall, assumptions: list[Assumption]) -> list[SizeGuard]:
    """The assumptions about the inputs' sizes, in terms of the call's axes."""
    guards, axes = [], list(call.axes)
    for environment, guard, stack, trace, is_users in assumptions:
        # Any other symbol is a size or number that values decide. Torch assumes only checks of those.
        if all(_SYMBOL.fullmatch(str(symbol)) for symbol in guard.free_symbols):
            symbols: dict[str, Sum] = {}
            term = None
            with contextlib.suppress(LookupError):
                symbols = {str(symbol): _dimension_of(call, environment, symbol) for symbol in guard.free_symbols}
                term = as_term(guard, {name: _sum_as_term(one, axes) for name, one in symbols.items()})
            guards.append(SizeGuard(str(guard), term, axes, symbols, stack, layer_places(call.model, trace), is_users))
    return guards


def _sum_as_term(dimension: Sum, axes: list[str]) -> Term:
    parts = [
        axis(axes.index(name)) if factor == 1 else Term(operator.mul, (constant(factor), axis(axes.index(name))))
        for name, factor in dimension.terms.items()
    ]
    if dimension.offset or not parts:
        parts.append(constant(dimension.offset))
    return folded(operator.add, parts)


@contextlib.contextmanager
def recorded(assumptions: list[Assumption]) -> Iterator[None]:
    """Adds what torch.export assumes in the block. The hook is private: where it has changed, no guard is known."""
    seen = set()

    def wrap(plain: Any) -> Any:
        def log(environment: Any, prefix: str, guard: Any, *args: Any, **kwargs: Any) -> Any:
            with contextlib.suppress(Exception):
                if "suppressed" not in prefix and str(guard) not in seen:
                    assumptions.append(Assumption(environment, guard, _stack(), _trace(), _is_asked_by_user()))
                    seen.add(str(guard))
            return plain(environment, prefix, guard, *args, **kwargs)

        return log

    shapes = importlib.import_module("torch.fx.experimental.symbolic_shapes")
    with patched(shapes.ShapeEnv, "_log_guard", wrap):
        yield


def _trace() -> str:
    live = traceback.walk_stack(sys._getframe())
    frames = "".join(f"{frame.f_code.co_filename}({line})" for frame, line in live if frame.f_code.co_name == "forward")
    return frames + (torch.fx.traceback.get_current_meta().get("stack_trace") or "")


def _stack() -> Stack:
    compiled = reversed(torch._guards.TracingContext.extract_stack())
    return (
        current_stack()
        or user_lines((frame.filename, frame.lineno) for frame in compiled)
        or stack_in_text(torch.fx.traceback.get_current_meta().get("stack_trace") or "")
    )


def _is_asked_by_user() -> bool:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module, path = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
        is_conversion = module == "torch" and frame.f_code.co_name.startswith("__")  # such as `SymBool.__bool__`
        if not (is_conversion or is_workers(path) or module.startswith(_SYMBOLIC_MACHINERY)):
            return user_path(path) is not None
    return False


def _dimension_of(call: ExportCall, environment: Any, symbol: Any) -> Sum:
    """Raises `LookupError` where it is not certain which dimension of which input the symbol is."""
    source = environment.var_to_sources[symbol][0]
    known = environment.backed_var_to_val if hasattr(environment, "backed_var_to_val") else environment.var_to_val
    is_size = hasattr(source, "prop")  # and not a dynamic Python int, which has a stand-in
    if is_size and source.prop.name != "SIZE":
        raise LookupError(source)
    alike = [
        one
        for one in call.layout.dimensions()
        if (one.tensor not in call.lengths and one.dim == source.idx if is_size else one.tensor in call.lengths)
        and one.at(call.example_sizes) == int(known[symbol])
    ]
    with contextlib.suppress(LookupError, TypeError, AttributeError):
        tensor = _argument_at(call, source.base if is_size else source)
        alike = [one for one in alike if call.example[one.tensor] is tensor] or alike
    if not alike or any((one.terms, one.offset) != (alike[0].terms, alike[0].offset) for one in alike):
        raise LookupError(source)
    return alike[0]


def _argument_at(call: ExportCall, source: Any) -> Any:
    """The part of the call's arguments that torch names so, as in `L["past"][0]`."""
    if hasattr(source, "base"):
        owner = _argument_at(call, source.base)
        return getattr(owner, source.member) if hasattr(source, "member") else owner[source.index]
    named = inspect.Signature(list(call.parameters().values())).bind_partial(*call.args, **call.kwargs).arguments
    flat = _pytree.tree_leaves((call.args, call.kwargs))  # as the strict capture passes them
    return {"flat_args": flat, "args": call.args, "kwargs": call.kwargs, **call.kwargs, **named}[source.local_name]


def refused(error: BaseException, guards: list[SizeGuard]) -> tuple[Place, ...]:
    """The lines behind the guards that torch.export's solver refuses. Its message has only their formulas."""
    text = "\n".join(map(str, causes(error)))
    found = [guard for guard in guards if f"{guard.expression} is inconsistent" in text]
    found = found or unsolved_guards(text, guards)
    return distinct(Place.at(guard.stack, f"the exporter assumed {guard} here") for guard in found)


def unsolved_guards(message: str, guards: list[SizeGuard]) -> list[SizeGuard]:
    """The guards that dynamo's solver may have given up on, if it did. It solves only for one size at a time."""
    rounded = [guard for guard in guards if len(guard.symbols) == 1 and re.search(r"//|Mod\(", guard.expression)]
    return [guard for guard in rounded if guard.expression.startswith("Eq(")] if _UNSOLVED.search(message) else []
