"""For each function of numbers, a spelling that keeps a size dynamic.

Outside export the new spelling gives the very same number. Nested functions are rewritten together, because the
best spelling of the outer one depends on the inner ones.
"""

import ast

from exportable.authoring import (
    EXPORTERS,
    TORCHSCRIPT,
    Code,
    Edited,
    Helper,
    Hole,
    Kind,
    Replace,
    Report,
    Reports,
    Template,
)
from exportable.facts.dependence import evidence
from exportable.facts.sizes.consumers import only_steers
from exportable.facts.sizes.operations import (
    ROUNDINGS,
    Operation,
    is_int,
    operand_evidence,
    operation,
    operations_around,
    operations_in,
)
from exportable.facts.sizes.signs import is_natural
from exportable.syntax.nodes import last_name
from exportable_rules.sizes.grading import keeping_dynamic
from exportable_rules.sizes.precision import Precision


def frozen(call: ast.Call, code: Code, *meanings: str) -> Reports:
    """The report for a call with one of these meanings, unless that of a call around it covers it."""
    found = operation(code, call)
    if found is None or found.meaning not in meanings or code.scripted(call) or only_steers(code, call):
        return
    strength = operand_evidence(code, found)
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
    fix = keeping_dynamic(code, call, "Keep the size dynamic", *edits, assumes=assumes)
    yield Report(call, message, fix, hint=strength.hint, exporters=exporters)


def _is_covered(code: Code, found: Operation) -> bool:
    for outer in operations_around(code, found.call):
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
        for found in operations_in(self.code, node):
            if operand_evidence(self.code, found) and (template := self.template(found)):
                if found.call is node:
                    return template
                edits.append(Replace(found.call, "{new}", new=template))
        return Edited(node, *edits) if edits else node

    def _ends_as_int(self, found: Operation) -> bool:
        around = operations_around(self.code, found.call)
        return any(outer.meaning == "int" or (outer.meaning in ROUNDINGS and not outer.numpy) for outer in around)

    def _rounded(self, meaning: str, operand: ast.expr) -> Template:
        if is_int(self.code, operand, through_numpy=True):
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
