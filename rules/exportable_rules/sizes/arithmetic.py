"""For each function of numbers, a spelling that keeps a size dynamic.

A spelling that gives the very same number needs no guard. Nested functions are rewritten together, because the best
spelling of the outer one depends on the inner ones.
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
    always,
    during_export,
)
from exportable.facts.dependence import evidence
from exportable.facts.sizes.consumers import must_be_whole, only_steers, takes_dynamic
from exportable.facts.sizes.operations import (
    ROUNDINGS,
    Operation,
    is_int,
    operand_evidence,
    operation,
    operations_around,
    operations_in,
    without_float,
)
from exportable.facts.sizes.precision import as_ratio
from exportable.facts.sizes.script_types import script_type
from exportable.facts.sizes.signs import is_natural
from exportable.syntax.nodes import called, contains, last_name
from exportable_rules.sizes.factors import as_scalar_tensor
from exportable_rules.sizes.grading import keeping_dynamic, ranked
from exportable_rules.sizes.precision import Precision

_MAY_BE_FLOAT = "the result may be a float in the graph if any operand is one"


def frozen(call: ast.Call, code: Code, *meanings: str) -> Reports:
    """The report for a call with one of these meanings, unless that of a call around it covers it."""
    found = operation(code, call)
    if found is None or found.meaning not in meanings or code.scripted(call) or only_steers(code, call):
        return
    if not operand_evidence(code, found) or _is_covered(code, found) or _is_kept_for_torchscript(code, call):
        return
    rewriter = Rewriter(code)
    name = code.text(call.func) if code.qualified(call.func) else f".{last_name(call.func)}"
    message = f"`{name}()` needs a plain number, so the export cannot keep this size dynamic"
    exporters = _exporters(code, found)
    template = rewriter.template(found)
    if scalar := as_scalar_tensor(code, found):
        edit = during_export(Replace(call, scalar), scripts=False)
        fix = keeping_dynamic(code, call, "Work the number out in torch", edit, assumes=rewriter.assumes)
        yield ranked(code, Report(call, message, fix, exporters=exporters), _sizes(code, found))
        return
    if template is None:
        advice = "compute this with tensor operators, from `torch.full((), size)`"
        yield ranked(code, Report(call, message, advice=advice, exporters=exporters), _sizes(code, found))
        return
    edits = [always(Replace(call, template), rewriter.is_identity), *map(always, rewriter.precision.edits)]
    assumes = rewriter.assumes or rewriter.precision.assumes
    fix = keeping_dynamic(code, call, "Keep the size dynamic", *edits, assumes=assumes)
    yield ranked(code, Report(call, message, fix, exporters=exporters), _sizes(code, found))


def _is_covered(code: Code, found: Operation) -> bool:
    for outer in operations_around(code, found.call):
        if Rewriter(code).template(outer) is None and not as_scalar_tensor(code, outer):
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
        self.is_identity = True
        """Whether the new spelling gives the same number, of the same type, wherever the old one ran."""

    def _differs_unless(self, assumption: str) -> None:
        self.assumes, self.is_identity = assumption, False

    def template(self, found: Operation) -> Template | None:
        rounded = found.meaning in ROUNDINGS
        if found.numpy and not self._ends_as_int(found):
            self._differs_unless("the result need not be a NumPy scalar")
        if rounded:
            whole = self._rounded(found)
            keeps_float = found.numpy and found.meaning != "int" and not self._ends_as_int(found)
            return Template("{n} * 1.0", n=whole) if keeps_float else whole
        if found.meaning in ("min", "max", "clip"):
            return self._extreme(found)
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

    def _rounded(self, found: Operation) -> Template:
        meaning, [operand] = found.meaning, found.operands
        # int(h // 2)   ->   h // 2
        if is_int(self.code, operand, through_numpy=True):
            return Template("{n}", n=self.hole(operand))
        # int(h / 2)   ->   h // 2
        if isinstance(operand, ast.BinOp) and (
            plain := self._ratio(found, operand) or self._by_own_helper(meaning, operand)
        ):
            return plain
        # round(h * scale)   ->   _sym_round(h * scale)
        is_plain_float = script_type(self.code, operand) is Kind.FLOAT and not Precision(self.code).is_needed(operand)
        name = "trunc" if meaning == "int" and is_plain_float else meaning
        return Template("{f}({x})", f=_rounding(f"_sym_{name}"), x=self.precision.exact(operand, self.hole))

    def _ratio(self, found: Operation, operation: ast.BinOp) -> Template | None:
        """Integer division, where that is the very same number."""
        code, divides, rounds_up = self.code, isinstance(operation.op, ast.Div), found.meaning == "ceil"
        if found.meaning == "round" or not (divides or isinstance(operation.op, ast.Mult)):
            return None
        size, other = without_float(code, operation.left), without_float(code, operation.right)
        if not divides and isinstance(size, ast.Constant):
            size, other = other, size
        by_use = takes_dynamic(code, found.call)
        if not is_natural(code, size, by_use):
            return None
        a = self.hole(size)
        # int(h * 0.75)   ->   h * 3 // 4
        if isinstance(other, ast.Constant) and isinstance(other.value, (int, float)):
            if not (ratio := as_ratio(other.value * 1, divides, rounds_up)):
                return None
            a = a if ratio.numerator == 1 else Template("{a} * {n}", a=a, n=ratio.numerator)
            text = "{a}" if ratio.denominator == 1 else "({a} + {less}) // {b}" if rounds_up else "{a} // {b}"
            return Template(text, a=a, less=ratio.denominator - 1, b=ratio.denominator)
        # math.ceil(h / w)   ->   (h + w - 1) // w
        if divides and is_natural(code, other, by_use) and (not rounds_up or code.is_pure(other)):
            return Template("({a} + {b} - 1) // {b}" if rounds_up else "{a} // {b}", a=a, b=self.hole(other))
        return None

    def _by_own_helper(self, meaning: str, operation: ast.BinOp) -> Template | None:
        """A call of the helper for one of the two commonest roundings, if this is one."""
        code = self.code
        a, b = without_float(code, operation.left), without_float(code, operation.right)
        # math.ceil(h / self.stride)   ->   _ceil_div(h, self.stride)
        if meaning == "ceil" and isinstance(operation.op, ast.Div):
            literal = _whole_literal(b)
            if code.value(a).kind is not Kind.FLOAT and (literal or code.value(b).kind is not Kind.FLOAT):
                return Template("{f}({a}, {b})", f=_rounding("_ceil_div"), a=self.hole(a), b=literal or self.hole(b))
        # int(h * 0.7)   ->   _scaled_size(h, 0.7)
        if meaning == "int" and isinstance(operation.op, ast.Mult) and Precision(code).is_needed(operation):
            size, factor = (b, a) if evidence(code, b) and code.is_pure(operation) else (a, b)
            is_whole = code.value(size).kind is Kind.INT and script_type(code, size) is Kind.INT
            if is_whole and not evidence(code, factor):
                return Template("{f}({a}, {b})", f=_rounding("_scaled_size"), a=self.hole(size), b=factor)
        return None

    def _extreme(self, found: Operation) -> Template:
        operands = found.operands
        listed = operands[0].elts if len(operands) == 1 and isinstance(operands[0], (ast.Tuple, ast.List)) else []
        if len(listed) > 1 and not any(isinstance(item, ast.Starred) for item in listed):
            operands = listed
        # max(x.shape[2:])   ->   _largest(x.shape[2:])
        if len(operands) == 1:
            item = self.code.value(operands[0]).item()
            compiles = (item.kind is Kind.INT and item.proven) or must_be_whole(self.code, found.call)
            if not item.proven or item.kind is Kind.NUMBER:
                self.assumes = _MAY_BE_FLOAT
            helper = Helper("size_math", "_largest" if found.meaning == "max" else "_smallest")
            result = Template("{f}({x})", f=helper, x=operands[0])
        else:
            # max(h, w, 1)   ->   _sym_max(_sym_max(h, w), 1)
            spelling, compiles = self._extreme_helper(found, operands)
            steps = ["max", "min"] if found.meaning == "clip" else [found.meaning] * (len(operands) - 1)
            result = Template("{a}", a=self.hole(operands[0]))
            for step, operand in zip(steps, operands[1:], strict=True):
                helper = Helper("size_math", spelling.format(step))
                result = Template("{f}({a}, {b})", f=helper, a=result, b=self.hole(operand))
        if compiles or found.numpy:
            return result
        return Template("{old} if {torch}.jit.is_scripting() else {new}", old=found.call, new=result)

    def _extreme_helper(self, found: Operation, operands: list[ast.expr]) -> tuple[str, bool]:
        """The helper's name for `min` or `max`, and whether TorchScript compiles it wherever it did the builtin."""
        code = self.code
        if all(is_int(code, operand, through_numpy=True) for operand in operands):
            return "_sym_{}", True
        if must_be_whole(code, found.call):
            return "_{}_size", True
        rounded = any(outer.meaning in ROUNDINGS for outer in operations_around(code, found.call))
        user = code.parent(found.call)
        if not (rounded or isinstance(getattr(user, "op", None), ast.Div) or _are_floats(code, operands)):
            self.assumes = _MAY_BE_FLOAT
        kinds = {script_type(code, operand) for operand in operands}
        if Kind.FLOAT in kinds or (kinds != {Kind.INT} and isinstance(getattr(user, "op", None), ast.Div)):
            return "_sym_f{}", True
        return "_sym_{}", kinds == {Kind.INT}

    def _function(self, found: Operation) -> Template | None:
        code, meaning, operands = self.code, found.meaning, found.operands
        holes = dict(zip("ab", map(self.hole, operands), strict=False))
        if found.numpy:  # NumPy takes arrays too, overflows, and gives NaN where Python raises.
            self.is_identity = False
        # float(h) / k   ->   h / k, and float(h)   ->   h * 1.0
        if meaning == "float":
            user = code.parent(found.call)
            divided = isinstance(user, ast.BinOp) and isinstance(user.op, ast.Div)
            value = code.value(operands[0])
            if not value.proven:
                self._differs_unless(f"`{code.text(operands[0])}` is a number")
            return Template("{a}" if divided or value.kind is Kind.FLOAT else "{a} * 1.0", **holes)
        # math.sqrt(n)   ->   n ** 0.5
        if meaning == "sqrt":
            self.is_identity = False  # A power may differ from a square root in its last digit.
            if not is_natural(code, operands[0]):
                self._differs_unless(f"`{code.text(operands[0])}` is a number and not negative")
            return Template("{a} ** 0.5", **holes)
        # math.isqrt(n)   ->   _sym_int(n ** 0.5)
        if meaning == "isqrt":
            self._differs_unless(f"`{code.text(operands[0])}` is between 0 and 2 ** 24")
            return Template("{f}({a} ** 0.5)", f=_rounding("_sym_int"), **holes)
        if meaning in ("log", "log2"):
            return self._logarithm(found, holes)
        # np.prod(x.shape)   ->   _product(x.shape)
        if meaning == "prod":
            return Template("{f}({a})", f=Helper("size_math", "_product"), **holes)
        if meaning == "divmod" and not all(map(code.is_pure, operands)):
            return None
        # math.pow(h, 2)   ->   (h * 1.0) ** 2
        if meaning == "pow" and not found.numpy:
            self._differs_unless("the base is a number and not negative")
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
            if base:
                self._differs_unless("math.log2 can stand for the logarithm to base 2")
            return Template("{f}({a})", f=Helper("size_math", "_sym_log2"), a=holes["a"])
        if base and (found.numpy or evidence(self.code, *base)):
            return None
        text = "{f}({a}) / {math}.log({b})" if base else "{f}({a})"
        helper = Helper("size_math", "_traced_log" if self.code.exporter == "torchscript" else "_sym_log")
        return Template(text, f=helper, **holes)


def _whole_literal(node: ast.expr) -> int | None:
    """A positive literal such as `8` or `8.0`."""
    value = node.value if isinstance(node, ast.Constant) else None
    return int(value) if isinstance(value, (int, float)) and 0 < value < 2**31 and value % 1 == 0 else None


def _are_floats(code: Code, operands: list[ast.expr]) -> bool:
    return all((value := code.value(operand)).kind is Kind.FLOAT and value.proven for operand in operands)


def _is_kept_for_torchscript(code: Code, node: ast.AST) -> bool:
    return any(
        isinstance(holder, ast.IfExp) and called(holder.test) == "is_scripting" and contains(holder.body, node)
        for holder in code.ancestors(node)
    )


def _sizes(code: Code, found: Operation) -> list[ast.expr]:
    inner = [each for part in found.operands for each in operations_in(code, part)]
    return [*found.operands, *(size for each in inner for size in _sizes(code, each))]
