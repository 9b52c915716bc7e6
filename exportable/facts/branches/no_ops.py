"""Executes one arm of a branch symbolically, to find the pads, crops and resizes that change nothing."""

import ast
from collections.abc import Callable, Collection, Sequence
from operator import eq, mod
from typing import NamedTuple

from exportable.facts.sizes.constraints import Known, bounds, dimension, items
from exportable.facts.sizes.symbolic import NOTHING, Reader
from exportable.facts.sizes.terms import ZERO, Term, symbol
from exportable.syntax.nodes import EXITS, bind, dotted, index_parts, integer, is_ellipsis, last_name, walk

PAD = "torch.nn.functional.pad"
RESIZES = {
    f"torch.nn.functional.{name}" for name in ("interpolate", "upsample", "upsample_bilinear", "upsample_nearest")
}
CONCATENATIONS = {"torch.cat", "torch.concat", "torch.concatenate"}
PAD_LAYERS = {
    f"torch.nn.{kind}Pad{n}d" for kind in ("Zero", "Constant", "Reflection", "Replication") for n in (1, 2, 3)
}
RESIZE_PARAMETERS = ("input", "size", "scale_factor", "mode", "align_corners", "recompute_scale_factor", "antialias")
_BLANK_FUNCTIONS = ("torch.zeros", "torch.ones", "torch.full")
_BLANK_METHODS = ("new_zeros", "new_ones", "new_full")
_MOVES = ("to", "cuda")
_AXES_OF_MODE = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


class NegativeStop(NamedTuple):
    """The end of a slice such as `x[:, :-b]`."""

    subscript: ast.Subscript
    axis: int
    bound: ast.expr
    """The `-b`."""
    amount: Term
    """What `b` is in general."""


class Arm(Reader):
    """`zeroed` holds the amounts that a fix will make 0 wherever the arm used to be skipped."""

    def __init__(
        self,
        start: Reader,
        known: Known,
        qualified: Callable[[ast.expr], str | None],
        zeroed: Collection[ast.expr] = (),
        padded_earlier: bool = False,
        was_float32: Callable[[ast.expr], bool] = lambda tensor: False,
    ) -> None:
        super().__init__()
        self.fork(start)
        self.known, self.qualified, self.zeroed, self.padded_earlier = known, qualified, zeroed, padded_earlier
        self.was_float32 = was_float32
        self._blanks: dict[Term, ast.Call] = {}
        self.effects: list[Term] = []
        """What ran that is not understood, in order."""
        self.result: Term | None = None
        self.steps: list[str] = []
        """Out of pad, crop, resize and copy."""
        self.amounts: list[ast.expr] = []
        """Expressions that would have to be 0 for a pad to change nothing, and are not known to be."""
        self.terms: dict[ast.expr, Term] = {}
        """The value of each expression, where it stands."""
        self.resized: list[ast.expr] = []
        self.padded: list[ast.expr] = []
        self.joined_with_float32: list[ast.expr] = []
        self.stops: list[NegativeStop] = []
        """Each `:-b` whose `b` is 0 here."""

    def run(self, block: Sequence[ast.stmt]) -> None:  # type: ignore[override]
        for statement in block:
            if self.result is None:
                self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Return(value=value):
                self.result = self.term(value) if value else NOTHING
            case ast.Continue():
                self.result = NOTHING
            case ast.If(test=test) if (truth := self.known.decides(self.term(test))) is not None:
                self.run(node.body if truth else node.orelse)
            case ast.If() if not any(isinstance(inner, EXITS) for inner in walk(node)):
                super().statement(node)
            case ast.Assign(value=value) if all(map(_is_local, node.targets)):
                super().statement(node)
                if isinstance(value, (ast.BinOp, ast.UnaryOp)) and not self.known.is_zero(self.term(value)):
                    self.amounts.append(_extra_step(value) or value)
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                pass
            case _:
                self.effects.append(symbol("statement", label=str(node.lineno)))
                super().statement(node)

    def term(self, node: ast.expr) -> Term:
        term = self.terms[node] = super().term(node)
        return ZERO if node in self.zeroed else term

    def opaque(self, node: ast.expr) -> Term:
        self.effects.append(term := super().opaque(node))
        return term

    def call(self, node: ast.Call) -> Term:
        name = self.qualified(node.func)
        same = self._blank(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr in ("contiguous", "clone") and not node.args:
            copied = self.term(node.func.value)
            self.steps.append("copy")
            return copied
        if name == PAD and (given := bind(node, ("input", "pad", "mode", "value"))) and {"input", "pad"} <= set(given):
            same = self._padded(given["input"], given["pad"])
        elif isinstance(node.func, ast.Call) and self.qualified(node.func.func) in PAD_LAYERS:
            same = self._padded(node.args[0], node.func.args[0]) if node.args and node.func.args else None
        elif name in RESIZES and (given := bind(node, RESIZE_PARAMETERS)) and {"input", "size"} <= set(given):
            same = self._resized(given)
        elif name in CONCATENATIONS and node.args and isinstance(node.args[0], (ast.Tuple, ast.List)):
            same = self._joined(node.args[0].elts)
        if same is not None:
            return same
        # The same call on the same values in both arms is no difference between them.
        operands = [node.func, *node.args, *(keyword.value for keyword in node.keywords)]
        label = ",".join([str(len(self.effects)), *(keyword.arg or "" for keyword in node.keywords)])
        self.effects.append(result := symbol("call", *map(self.term, operands), label=label))
        return result

    def _padded(self, tensor: ast.expr, amounts: ast.expr) -> Term | None:
        self.steps.append("pad")
        self.padded.append(tensor)
        if isinstance(amounts, (ast.Tuple, ast.List)):
            written = [amount for amount in amounts.elts if not isinstance(amount, ast.Starred)]
            self.amounts += [amount for amount in written if not self.known.is_zero(self.term(amount))]
        return self.term(tensor) if self._all_zero(self.term(amounts)) else None

    def _all_zero(self, amounts: Term) -> bool:
        parts = amounts.operands("tuple")
        if parts is None:
            return False
        return all(self._all_zero(run[0]) if (run := p.operands("spread")) else self.known.is_zero(p) for p in parts)

    def _blank(self, node: ast.Call) -> Term | None:
        """A new tensor of one value, which a pad may be made of. Making one has no effect."""
        if isinstance(node.func, ast.Attribute) and node.func.attr in _MOVES and isinstance(node.func.value, ast.Call):
            is_move = node.func.attr == "cuda" or all(last_name(each) == "device" for each in node.args)
            return self._blank(node.func.value) if is_move and not node.keywords else None
        is_method = isinstance(node.func, ast.Attribute) and node.func.attr in _BLANK_METHODS
        if not node.args or not (is_method or self.qualified(node.func) in _BLANK_FUNCTIONS):
            return None
        operands = [node.func, *node.args, *(keyword.value for keyword in node.keywords)]
        blank = symbol("blank", *map(self.term, operands), label=",".join(each.arg or "" for each in node.keywords))
        self._blanks[blank] = node
        return blank

    def _joined(self, pieces: Sequence[ast.expr]) -> Term | None:
        """`cat([x, x.new_zeros(b, amount, c)])`, where the blank tensor does not change the type of the result."""
        for tensor, filler in (pieces, pieces[::-1]) if len(pieces) == 2 else ():
            known = self._blank(filler) if isinstance(filler, ast.Call) else self.names.get(dotted(filler) or "")
            blank = self._blanks.get(known) if known else None
            if blank is None or dotted(tensor) is None or not self._keeps_type(blank, tensor):
                continue
            self.steps.append("pad")
            sizes = getattr(blank.args[0], "elts", blank.args)
            if any(self.known.is_zero(self.terms[size]) or size in self.zeroed for size in sizes):
                return self.term(tensor)
            self.amounts += [size for size in sizes if isinstance(size, ast.BinOp)]
        return None

    def _keeps_type(self, blank: ast.Call, tensor: ast.expr) -> bool:
        types = [dotted(keyword.value) for keyword in blank.keywords if keyword.arg == "dtype"]
        if types:
            return types == [f"{dotted(tensor)}.dtype"]
        if isinstance(blank.func, ast.Attribute) and blank.func.attr in _BLANK_METHODS:
            return dotted(blank.func.value) == dotted(tensor)
        if last_name(blank.func) == "full" or not self.was_float32(tensor):
            return False
        self.joined_with_float32.append(tensor)
        return True

    def _resized(self, given: dict[str, ast.expr]) -> Term | None:
        self.steps.append("resize")
        tensor, size = self.term(given["input"]), self.term(given["size"])
        wanted = items(size, self.known.ranks)
        count = len(wanted) if wanted else _AXES_OF_MODE.get(getattr(given.get("mode"), "value", ""))
        count = count or self.known.ranks.get(tensor, 2) - 2 or self._compared_length(size)
        for axes in [count] if count else (1, 2, 3):
            known = self.known.with_rank(tensor, axes + 2)
            if size.function == "shape" and bounds(size) == slice(2, None):
                known = known.with_rank(size.args[0], axes + 2)
            has = [dimension(tensor, axis) for axis in range(-axes, 0)]
            spellings = (items(size, known.ranks, axes), [size] * axes)
            if not any(each and all(map(known.is_zero, map(Term.__sub__, has, each))) for each in spellings):
                return None
        self.resized.append(given["input"])
        return tensor

    def _compared_length(self, size: Term) -> int | None:
        """How long a sequence is that the test compares, whole, with one of known length."""
        for part in self.known.condition.subterms():
            if part.function is eq and size in part.args:
                return next((len(found) for side in part.args if (found := items(side, self.ranks))), None)
        return None

    def subscript(self, node: ast.Subscript) -> Term:
        cuts = sliced_axes(node)
        if not cuts or last_name(node.value) == "shape" or last_name(getattr(node.value, "func", node)) == "size":
            return super().subscript(node)
        tensor = self.term(node.value)
        self.steps.append("crop")
        whole = [self._keeps_all(node, tensor, axis, cut) for axis, cut in cuts.items()]
        return tensor if all(whole) else self.opaque(node)

    def _keeps_all(self, node: ast.Subscript, tensor: Term, axis: int, cut: ast.Slice) -> bool:
        if cut.step is not None or (cut.lower is not None and not self.known.is_zero(self.term(cut.lower))):
            return False
        if cut.upper is None:
            return True
        stop = self.term(cut.upper)
        if self.known.is_zero(stop) and isinstance(cut.upper, (ast.UnaryOp, ast.BinOp)) and dotted(node.value):
            self.stops.append(NegativeStop(node, axis, cut.upper, -stop))
            return True
        return self.known.is_not_negative(stop - dimension(tensor, axis)) or self._is_unpadded_size(stop)

    def _is_unpadded_size(self, stop: Term) -> bool:
        """Cropping back: the bound is the size, or a multiple of it, that the test says was not padded."""
        if not self.padded_earlier:
            return False
        tested = {part for part in self.known.condition.subterms() if part.function in ("dimension", "item", "name")}
        moduli = [part.args[1] for part in self.known.condition.subterms() if part.function is mod]
        tested -= {factor for modulus in moduli for factor in modulus.factors()}
        summands = self.known.simplified(stop).summands
        return len(summands) == 1 and all(factor > 0 for factor in summands.values()) and bool(tested & stop.factors())


def sliced_axes(node: ast.Subscript) -> dict[int, ast.Slice]:
    """The axes that a subscript made only of slices cuts; those after `...` count from the end."""
    parts = index_parts(node)
    dots = [i for i, part in enumerate(parts) if is_ellipsis(part)]
    if len(dots) + sum(isinstance(part, ast.Slice) for part in parts) != len(parts):
        return {}
    return {
        index - len(parts) if dots and index > dots[0] else index: part
        for index, part in enumerate(parts)
        if isinstance(part, ast.Slice) and (part.upper or part.step or (part.lower and integer(part.lower) != 0))
    }


def _extra_step(length: ast.expr) -> ast.expr | None:
    """The 1 of `(n // k + 1) * k`, without which that is `n` wherever `k` divides it."""
    factors = [length.left, length.right] if isinstance(length, ast.BinOp) and isinstance(length.op, ast.Mult) else []
    for factor in factors:
        match factor:
            case ast.BinOp(left=ast.BinOp(op=ast.FloorDiv()), op=ast.Add(), right=ast.Constant(value=1) as step):
                return step
    return None


def _is_local(target: ast.expr) -> bool:
    return all(isinstance(part, ast.Name) for part in getattr(target, "elts", [target]))
