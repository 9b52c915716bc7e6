"""Python's and NumPy's functions of numbers, and for each a spelling that keeps a size dynamic.

Outside export the new spelling gives the very same number. Nested functions are rewritten together, because the
best spelling of the outer one depends on the inner ones.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from exportable.authoring import EXPORTERS, Edited, Helper, Hole, Replace, Report, Template
from exportable.facts.code import Code
from exportable.facts.values import Kind
from exportable.syntax.nodes import children, last_name
from exportable_rules.sizes.consumers import keeping_dynamic, only_steers
from exportable_rules.sizes.evidence import TORCHSCRIPT, Evidence, evidence, may_be_number
from exportable_rules.sizes.precision import Precision

_SPELLINGS = {
    "int": "builtins.int math.trunc numpy.int numpy.int32 numpy.int64 numpy.int_",
    "float": "builtins.float numpy.float numpy.float32 numpy.float64",
    "ceil": "math.ceil numpy.ceil",
    "floor": "math.floor numpy.floor",
    "round": "builtins.round numpy.round numpy.around numpy.rint",
    "max": "builtins.max numpy.maximum numpy.max numpy.amax",
    "min": "builtins.min numpy.minimum numpy.min numpy.amin",
    "clip": "numpy.clip",
    "sqrt": "math.sqrt numpy.sqrt",
    "isqrt": "math.isqrt",
    "pow": "math.pow numpy.power",
    "log": "math.log numpy.log",
    "log2": "math.log2 numpy.log2",
    "abs": "numpy.abs",
    "mod": "numpy.mod numpy.remainder",
    "divmod": "builtins.divmod",
    "prod": "numpy.prod",
    "other": "math.exp math.log10 math.gcd math.lcm math.sin math.cos math.tan math.hypot math.fmod math.fabs",
}
_MEANINGS = {name: meaning for meaning, names in _SPELLINGS.items() for name in names.split()}
_ARGUMENT_COUNTS = {"pow": (2,), "mod": (2,), "divmod": (2,), "clip": (3,), "log": (1, 2)}
ROUNDINGS = ("int", "ceil", "floor", "round")


def last_names(*meanings: str) -> list[str]:
    return sorted({name.rpartition(".")[2] for name, meaning in _MEANINGS.items() if meaning in meanings})


class Operation(NamedTuple):
    """A call that needs a plain number, and so freezes a size."""

    call: ast.Call
    meaning: str
    operands: list[ast.expr]
    numpy: bool = False


def operation(code: Code, node: ast.AST) -> Operation | None:
    """The operation that a node is, if its operands are or may be plain numbers."""
    if not isinstance(node, ast.Call) or node.keywords or any(isinstance(a, ast.Starred) for a in node.args):
        return None
    name = code.qualified(node.func) or ""
    if name not in _MEANINGS:
        return _method(code, node, node.func) if isinstance(node.func, ast.Attribute) else None
    meaning, operands = _MEANINGS[name], node.args
    if meaning in ("int", "float") and operands and last_name(getattr(operands[0], "func", node)) == "item":
        return None  # `tensor-to-number` takes the cast along
    if meaning == "prod" or (meaning in ("min", "max") and len(operands) == 1):
        fits = len(operands) == 1 and (code.value(operands[0]).kind in (Kind.SHAPE, Kind.SEQUENCE, Kind.OTHER))
    elif meaning in ("min", "max", "other"):
        has_axis = name.removeprefix("numpy.") in ("min", "max", "amin", "amax")
        fits = not has_axis and bool(operands) and all(may_be_number(code, operand) for operand in operands)
    else:
        fits = len(operands) in _ARGUMENT_COUNTS.get(meaning, (1,)) and all(may_be_number(code, o) for o in operands)
    return Operation(node, meaning, operands, name.startswith("numpy.")) if fits else None


def _method(code: Code, call: ast.Call, method: ast.Attribute) -> Operation | None:
    if method.attr == "numel" and code.value(method.value).kind is Kind.SHAPE:
        return Operation(call, "prod", [method.value])
    if method.attr == "is_integer" and not call.args:
        return Operation(call, "is_integer", [method.value])
    if method.attr == "astype" and len(call.args) == 1 and code.value(method.value).is_number:
        to_int = _MEANINGS.get(code.qualified(call.args[0]) or "") == "int"
        return Operation(call, "int", [method.value], numpy=True) if to_int else None
    return None


def frozen(call: ast.Call, code: Code, *meanings: str) -> Iterator[Report]:
    """The report for a call with one of these meanings, unless that of a call around it covers it."""
    found = operation(code, call)
    if found is None or found.meaning not in meanings or code.scripted(call) or only_steers(code, call):
        return
    strength = _evidence(code, found)
    if not strength or _is_covered(code, found):
        return
    rewriter = Rewriter(code)
    name = code.text(call.func) if code.qualified(call.func) else f".{last_name(call.func)}"
    message = f"`{name}()` needs a plain number, so the export cannot keep this size dynamic"
    exporters = _exporters(code, found)
    if (template := rewriter.template(found)) is None:
        advice = "compute this with tensor operators, from `torch.full((), size)`"
        yield Report(call, message, advice=advice, hint=strength.hint, exporters=exporters)
        return
    edits = [Replace(call, "{new}", new=template), *rewriter.precision.edits]
    assumes = rewriter.assumes or rewriter.precision.assumes
    fix = keeping_dynamic(code, call, "keep the size dynamic", *edits, assumes=assumes)
    yield Report(call, message, fix, hint=strength.hint, exporters=exporters)


def _evidence(code: Code, found: Operation) -> Evidence:
    inner = [each for part in found.operands for each in _operations_in(code, part)]
    return max([evidence(code, *found.operands), *(_evidence(code, each) for each in inner)])


def _operations_in(code: Code, node: ast.AST) -> Iterator[Operation]:
    """The outermost operations of an arithmetic expression."""
    if found := operation(code, node):
        yield found
    elif isinstance(node, (ast.BinOp, ast.UnaryOp)):
        for child in children(node):
            yield from _operations_in(code, child)


def _around(code: Code, node: ast.AST) -> Iterator[Operation]:
    """The operations that a node is an operand of, through arithmetic alone; nearest first."""
    for holder in code.ancestors(node):
        if found := operation(code, holder):
            yield found
        elif not isinstance(holder, (ast.BinOp, ast.UnaryOp)) and last_name(holder) != "astype":
            return


def _is_covered(code: Code, found: Operation) -> bool:
    for outer in _around(code, found.call):
        if Rewriter(code).template(outer) is None:
            return False
        if set(_exporters(code, outer)) >= set([code.exporter] if code.exporter else _exporters(code, found)):
            return True
    return False


def _exporters(code: Code, found: Operation) -> tuple[str, ...]:
    """Dynamo follows a few of Python's own functions, though in float32."""
    followed = found.meaning in ("ceil", "floor", "min", "max", "prod") and not found.numpy
    if not followed or code.blamed(found.call):
        return EXPORTERS
    inexact = found.meaning in ROUNDINGS and Precision(code).is_needed(found.operands[0])
    return EXPORTERS if inexact else TORCHSCRIPT


def _rounding(name: str) -> Helper:
    return Helper("size_rounding", name)


class Rewriter:
    """Builds one fix."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.precision = Precision(code)
        self.assumes: str | None = None

    def template(self, found: Operation) -> Template | None:
        rounded = found.meaning in ROUNDINGS
        if found.numpy and not self._ends_as_int(found):
            self.assumes = "the result need not be a NumPy scalar"
        if rounded:
            whole = self._rounded(found.meaning, found.operands[0])
            keeps_float = found.numpy and found.meaning != "int" and not self._ends_as_int(found)
            return Template("{n} * 1.0", n=whole) if keeps_float else whole
        if found.meaning in ("min", "max"):
            return self._extreme(found.meaning, found.operands)
        if found.meaning == "clip":
            low = self._pair("max", self.hole(found.operands[0]), self.hole(found.operands[1]), found.operands)
            return self._pair("min", low, self.hole(found.operands[2]), found.operands)
        return self._function(found)

    def hole(self, node: ast.expr) -> Hole:
        """An expression with the operations in it rewritten."""
        edits = []
        for found in _operations_in(self.code, node):
            if _evidence(self.code, found) and (template := self.template(found)):
                if found.call is node:
                    return template
                edits.append(Replace(found.call, "{new}", new=template))
        return Edited(node, *edits) if edits else node

    def _ends_as_int(self, found: Operation) -> bool:
        around = _around(self.code, found.call)
        return any(outer.meaning == "int" or (outer.meaning in ROUNDINGS and not outer.numpy) for outer in around)

    def _rounded(self, meaning: str, operand: ast.expr) -> Template:
        if is_whole(self.code, operand, through_numpy=True):
            return Template("{n}", n=self.hole(operand))
        if isinstance(operand, ast.BinOp) and (quotient := self._quotient(meaning, operand)):
            return quotient
        return Template("{f}({x})", f=_rounding(f"_sym_{meaning}"), x=self.precision.exact(operand, self.hole))

    def _quotient(self, meaning: str, division: ast.BinOp) -> Template | None:
        """True division that is meant as integer division."""
        if not isinstance(division.op, ast.Div):
            return None
        code = self.code
        top, bottom = _without_float(code, division.left), _without_float(code, division.right)
        literal = _whole_literal(bottom)
        a, b = self.hole(top), self.hole(bottom) if literal is None else literal
        if is_natural(code, top) and (literal or is_natural(code, bottom)):
            if meaning in ("int", "floor"):
                return Template("{a} // {b}", a=a, b=b)
            if meaning == "ceil" and literal:
                return Template("({a} + {less}) // {b}", a=a, less=literal - 1, b=b)
        has_float = code.value(top).kind is Kind.FLOAT or (not literal and code.value(bottom).kind is Kind.FLOAT)
        if meaning == "ceil" and not has_float:
            return Template("{f}({a}, {b})", f=_rounding("_ceil_div"), a=a, b=b)
        return None

    def _extreme(self, meaning: str, operands: list[ast.expr]) -> Template:
        listed = operands[0].elts if len(operands) == 1 and isinstance(operands[0], (ast.Tuple, ast.List)) else []
        if len(listed) > 1 and not any(isinstance(item, ast.Starred) for item in listed):
            operands = listed
        if len(operands) == 1:
            helper = Helper("size_math", "_largest" if meaning == "max" else "_smallest")
            return Template("{f}({x})", f=helper, x=operands[0])
        result = self._pair(meaning, self.hole(operands[0]), self.hole(operands[1]), operands)
        for operand in operands[2:]:
            result = self._pair(meaning, result, self.hole(operand), operands)
        return result

    def _pair(self, meaning: str, a: Hole, b: Hole, operands: list[ast.expr]) -> Template:
        floats = any(self.code.value(operand).kind is Kind.FLOAT for operand in operands)
        return Template("{f}({a}, {b})", f=Helper("size_math", f"_sym_{'f' * floats}{meaning}"), a=a, b=b)

    def _function(self, found: Operation) -> Template | None:
        code, meaning, operands = self.code, found.meaning, found.operands
        holes = dict(zip("ab", map(self.hole, operands), strict=False))
        if meaning == "float":
            user = code.parent(found.call)
            divided = isinstance(user, ast.BinOp) and isinstance(user.op, ast.Div)
            value = code.value(operands[0])
            if not value.proven:
                self.assumes = f"`{code.text(operands[0])}` is a number"
            return Template("{a}" if divided or value.kind is Kind.FLOAT else "{a} * 1.0", **holes)
        if meaning == "sqrt":
            if not is_natural(code, operands[0]):
                self.assumes = f"`{code.text(operands[0])}` is a number and not negative"
            return Template("{a} ** 0.5", **holes)
        if meaning == "isqrt":
            self.assumes = f"`{code.text(operands[0])}` is between 0 and 2 ** 24"
            return Template("{f}({a} ** 0.5)", f=_rounding("_sym_int"), **holes)
        if meaning in ("log", "log2"):
            return self._logarithm(found, holes)
        if meaning == "prod":
            return Template("{f}({a})", f=Helper("size_math", "_product"), **holes)
        if meaning == "divmod" and not all(map(code.is_pure, operands)):
            return None
        if meaning == "pow" and not found.numpy:
            self.assumes = "the base is a number and not negative"
            return Template("({a} * 1.0) ** {b}", **holes)
        plain = {
            "pow": "{a} ** {b}",
            "abs": "abs({a})",
            "mod": "{a} % {b}",
            "divmod": "({a} // {b}, {a} % {b})",
            "is_integer": "{a} % 1 == 0",
        }
        return Template(plain[meaning], **holes) if meaning in plain else None

    def _logarithm(self, found: Operation, holes: dict[str, Hole]) -> Template | None:
        base = found.operands[1:]
        if found.meaning == "log2" or (base and _whole_literal(base[0]) == 2):
            self.assumes = "math.log2 can stand for the logarithm to base 2" if base else self.assumes
            return Template("{f}({a})", f=Helper("size_math", "_sym_log2"), a=holes["a"])
        if base and (found.numpy or evidence(self.code, *base)):
            return None
        text = "{f}({a}) / {math}.log({b})" if base else "{f}({a})"
        return Template(text, f=Helper("size_math", "_sym_log"), **holes)


def _without_float(code: Code, node: ast.expr) -> ast.expr:
    found = operation(code, node)
    return found.operands[0] if found and found.meaning == "float" and not found.numpy else node


def _whole_literal(node: ast.expr) -> int | None:
    """A positive literal such as `8` or `8.0`."""
    value = node.value if isinstance(node, ast.Constant) else None
    return int(value) if isinstance(value, (int, float)) and 0 < value < 2**31 and value % 1 == 0 else None


def is_whole(code: Code, node: ast.expr, through_numpy: bool = False) -> bool:
    """Whether the source proves a Python int; with `through_numpy`, once NumPy's roundings are rewritten."""
    if isinstance(node, ast.BinOp):
        exact = isinstance(node.op, (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod))
        return exact and all(is_whole(code, side, through_numpy) for side in (node.left, node.right))
    if (found := operation(code, node)) and found.meaning in ROUNDINGS:
        return not found.numpy or (through_numpy and bool(_evidence(code, found)))
    value = code.value(node)
    return value.kind is Kind.INT and value.proven


def is_natural(code: Code, node: ast.expr, depth: int = 0) -> bool:
    """Whether the source proves an int that is not negative."""
    node = code.origin(node)
    if isinstance(node, ast.BinOp):
        keeps_sign = depth < 20 and isinstance(node.op, (ast.Add, ast.Mult, ast.FloorDiv, ast.Mod))
        return keeps_sign and all(is_natural(code, side, depth + 1) for side in (node.left, node.right))
    value = code.value(node)
    is_size = value.size_of is not None or last_name(getattr(node, "func", node)) in ("size", "numel", "len")
    literal = type(value.constant) is int and value.constant >= 0
    return literal or (is_size and value.kind is Kind.INT and value.proven)
