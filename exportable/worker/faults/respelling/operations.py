"""The operations of a statement, as templates over their operands."""

from __future__ import annotations

import ast
from typing import Iterator, NamedTuple

_SIGNS = "+ - * / // % ** @ & | ^ << >> == != < <= > >="
_OPERATORS = "Add Sub Mult Div FloorDiv Mod Pow MatMult BitAnd BitOr BitXor LShift RShift Eq NotEq Lt LtE Gt GtE"
_SYMBOLS = dict(zip(_OPERATORS.split(), _SIGNS.split()))
_SIMPLE_STATEMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Expr)


class Form(NamedTuple):
    """One way to write an operation. Its texts are templates, in which `{operand0}` stands for the user's own code."""

    operands: tuple[str, ...]
    frame: str = ""
    """How the operands are put together, as in `{0}[{1}:] = {2}`. Empty for a call."""
    function: str = ""
    """What a call calls: a template, or `.name` for a method of the first operand."""
    prefixes: tuple[str, ...] = ()
    """For each operand of a call, what stands before it: nothing, `dim=`, `*` or `**`."""

    @property
    def text(self) -> str:
        if self.frame:
            return self.frame.format(*self.operands)
        arguments = [prefix + operand for prefix, operand in zip(self.prefixes, self.operands)]
        if self.function.startswith("."):
            return f"{arguments[0]}{self.function}({', '.join(arguments[1:])})"
        return f"{self.function}({', '.join(arguments)})"

    def with_operands(self, new: dict[int, str]) -> Form:
        return self._replace(operands=tuple(new.get(at, old) for at, old in enumerate(self.operands)))

    def with_keyword(self, name: str, value: str) -> Form:
        return self._replace(operands=(*self.operands, value), prefixes=(*self.prefixes, f"{name}="))


class Operation(NamedTuple):
    node: ast.expr | ast.stmt
    """A statement where the operation is a write. Its result is then what `{operand0}` holds afterwards."""
    holes: list[ast.expr]
    """The code that `{operand0}`, `{operand1}` and so on stand for."""
    form: Form

    @property
    def is_statement(self) -> bool:
        return isinstance(self.node, ast.stmt)

    def is_literal(self, text: str) -> bool:
        """Whether an operand is the same whoever calls this code."""
        return any(text == hole(at) and _is_literal(node) for at, node in enumerate(self.holes))


def hole(number: int) -> str:
    return f"{{operand{number}}}"


def statement_at(tree: ast.AST, line: int) -> ast.stmt | None:
    """The statement on a line, unless the line is the header of a block."""
    simple = (node for node in ast.walk(tree) if isinstance(node, _SIMPLE_STATEMENTS))
    return next((node for node in simple if node.lineno <= line <= (node.end_lineno or 0)), None)


def operations_in(statement: ast.stmt) -> list[Operation]:
    """Innermost first. `a.f(b)` is listed as a method and as a function, since only a run shows what `a` is."""
    expressions = [node for node in ast.walk(statement) if isinstance(node, ast.expr)]
    found = [operation for node in reversed(expressions) for operation in _of_expression(node, statement)]
    return [*found, *_of_write(statement)]


def _of_expression(node: ast.expr, statement: ast.stmt) -> Iterator[Operation]:
    if isinstance(node, ast.Call):
        arguments = [one.value if isinstance(one, ast.Starred) else one for one in node.args]
        arguments += [one.value for one in node.keywords]
        prefixes = ["*" if isinstance(one, ast.Starred) else "" for one in node.args]
        prefixes += [f"{one.arg}=" if one.arg else "**" for one in node.keywords]
        holes = tuple(map(hole, range(len(arguments) + 1)))
        yield Operation(node, [node.func, *arguments], Form(holes[1:], function=holes[0], prefixes=tuple(prefixes)))
        if isinstance(node.func, ast.Attribute):
            method = Form(holes, function=f".{node.func.attr}", prefixes=("", *prefixes))
            is_whole_statement = isinstance(statement, ast.Expr) and statement.value is node
            yield Operation(statement if is_whole_statement else node, [node.func.value, *arguments], method)
    elif isinstance(node, ast.BinOp):
        yield _framed(node, f"{{0}} {_symbol(node.op)} {{1}}", [node.left, node.right])
    elif isinstance(node, ast.Compare) and len(node.ops) == 1 and _symbol(node.ops[0]):
        yield _framed(node, f"{{0}} {_symbol(node.ops[0])} {{1}}", [node.left, node.comparators[0]])
    elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
        parts = [node.value]
        yield _framed(node, f"{{0}}[{_index(node.slice, parts)}]", parts)


def _of_write(statement: ast.stmt) -> Iterator[Operation]:
    if isinstance(statement, ast.AugAssign):
        target: ast.expr = statement.target
        sign = f"{_symbol(statement.op)}="
    elif isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        target, sign = statement.targets[0], "="
    else:
        return
    if isinstance(target, ast.Subscript):
        parts = [target.value]
        index = _index(target.slice, parts)
        yield _framed(statement, f"{{0}}[{index}] {sign} {{{len(parts)}}}", [*parts, statement.value])
    elif isinstance(target, ast.Name) and sign != "=":
        yield _framed(statement, f"{{0}} {sign} {{1}}", [target, statement.value])


def _framed(node: ast.expr | ast.stmt, frame: str, holes: list[ast.expr]) -> Operation:
    return Operation(node, holes, Form(tuple(map(hole, range(len(holes)))), frame))


def _index(node: ast.AST | None, parts: list[ast.expr]) -> str:
    """The frame of what stands between square brackets. Adds the expressions in it to `parts`."""
    if node is None:
        return ""
    if type(node).__name__ == "Index":  # before Python 3.9
        return _index(vars(node)["value"], parts)
    if isinstance(node, ast.Slice):
        bounds = [node.lower, node.upper, node.step] if node.step else [node.lower, node.upper]
        return ":".join(_index(bound, parts) for bound in bounds)
    items = getattr(node, "dims", None) or (node.elts if isinstance(node, ast.Tuple) else ())
    if len(items) > 1 and not any(isinstance(item, ast.Starred) for item in items):
        return ", ".join(_index(item, parts) for item in items)
    assert isinstance(node, ast.expr)
    parts.append(node)
    return f"{{{len(parts) - 1}}}"


def _symbol(operator: ast.AST) -> str:
    return _SYMBOLS.get(type(operator).__name__, "")


def _is_literal(node: ast.expr) -> bool:
    try:
        ast.literal_eval(node)
    except (ValueError, TypeError):
        return False
    return True
