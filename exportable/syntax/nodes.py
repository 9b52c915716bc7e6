"""Small questions about `ast` nodes that need no context."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

Function = ast.FunctionDef | ast.AsyncFunctionDef
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
EXITS = (ast.Return, ast.Raise, ast.Continue, ast.Break)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

_LEAF_FIELDS = {
    *("ctx", "op", "ops", "id", "attr", "arg", "name", "module", "level", "asname", "kind", "conversion"),
    *("type_comment", "type_ignores", "simple", "is_async", "rest", "kwd_attrs", "names", "tag", "str"),
}


def _node_types(base: type[ast.AST]) -> Iterator[type[ast.AST]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _node_types(kind)


CHILD_FIELDS: dict[type, tuple[str, ...]] = {
    kind: tuple(field for field in kind._fields if field not in _LEAF_FIELDS) for kind in _node_types(ast.AST)
} | {ast.Constant: (), ast.MatchSingleton: (), type(None): ()}
"""The fields that hold nodes. Walking by this table is three times as fast as `ast.walk`."""

_COMPOUND = {kind for kind in CHILD_FIELDS if {"body", "cases"} & {*getattr(kind, "_fields", ())}}
_COMPOUND -= {ast.IfExp, ast.Lambda, ast.Expression}
_SAME_SCOPE = _COMPOUND - {*FUNCTIONS, ast.ClassDef}


def children(node: ast.AST) -> list[ast.AST]:
    """The nodes directly below, without operators and load or store markers."""
    found: list[Any] = []
    for field in CHILD_FIELDS[type(node)]:
        child = getattr(node, field)
        if type(child) is list:
            found += filter(None, child)
        elif child is not None:
            found.append(child)
    return found


def walk(*roots: ast.AST) -> list[ast.AST]:
    """The roots and all below them, parents first."""
    found: list[Any] = list(roots)
    for node in found:
        if (kind := type(node)) is ast.Attribute:
            found.append(node.value)
        elif kind is not ast.Name and kind is not ast.Constant:
            # `children`, written out, since a call for each node would take half of the time.
            for field in CHILD_FIELDS[kind]:
                child = getattr(node, field)
                if type(child) is list:
                    found += filter(None, child)
                elif child is not None:
                    found.append(child)
    return found


def dotted(node: ast.AST) -> str | None:
    """`a.b.c` as it is written, or None for any other expression."""
    suffix = ""
    while type(node) is ast.Attribute:
        suffix = f".{node.attr}{suffix}"
        node = node.value
    return node.id + suffix if type(node) is ast.Name else None


def last_name(node: ast.AST) -> str | None:
    """The `c` of `a.b().c`, or a plain name."""
    if type(node) is ast.Attribute:
        return node.attr
    return node.id if type(node) is ast.Name else None


def integer(node: ast.AST | None) -> int | None:
    """The value of an integer literal, negative ones included."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return None if (value := integer(node.operand)) is None else -value
    return node.value if isinstance(node, ast.Constant) and type(node.value) is int else None


def same(first: ast.AST, second: ast.AST) -> bool:
    """Whether two nodes are spelled alike, whether read or assigned to."""
    return type(first) is type(second) and ast.unparse(first) == ast.unparse(second)


def names_in(*roots: ast.AST) -> set[str]:
    return {node.id for node in walk(*roots) if isinstance(node, ast.Name)}


def contains(outer: Any, inner: Any) -> bool:
    if outer.lineno < inner.lineno and inner.end_lineno < outer.end_lineno:
        return True
    return start(outer) <= start(inner) and end(inner) <= end(outer)


def start(node: Any) -> tuple[int, int]:
    return node.lineno, node.col_offset


def end(node: Any) -> tuple[int, int]:
    return node.end_lineno, node.end_col_offset


def first_line(statement: ast.stmt) -> int:
    """Where a statement starts, with its decorators."""
    decorators: list[ast.expr] = getattr(statement, "decorator_list", [])
    return decorators[0].lineno if decorators else statement.lineno


def blocks(node: ast.AST) -> list[list[ast.stmt]]:
    """The statement lists directly inside a statement or module."""
    if type(node) not in _COMPOUND:
        return []
    own = [block for field in ("body", "orelse", "finalbody") if (block := getattr(node, field, None))]
    return own + [part.body for part in getattr(node, "handlers", None) or getattr(node, "cases", ())]


def statements(body: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """Every statement of one scope, in order, without those inside nested functions and classes."""
    for statement in body:
        yield statement
        if type(statement) in _SAME_SCOPE:
            for block in blocks(statement):
                yield from statements(block)


def parameters(arguments: ast.arguments) -> dict[str, ast.expr | None]:
    """Each named parameter with its default, in order."""
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
    return {arg.arg: default for arg, default in zip([*positional, *arguments.kwonlyargs], defaults, strict=True)}


def bind(call: ast.Call, names: Sequence[str], first: Sequence[ast.expr] = ()) -> dict[str, ast.expr] | None:
    """A call's arguments by parameter name, or None if it unpacks some or has too many.

    `first` comes before the written ones: a method's receiver. Keywords outside `names` are kept.
    """
    given = [*first, *call.args]
    if len(given) > len(names) or any(isinstance(argument, ast.Starred) for argument in given):
        return None
    bound = dict(zip(names, given, strict=False))
    for keyword in call.keywords:
        if keyword.arg is None or keyword.arg in bound:
            return None
        bound[keyword.arg] = keyword.value
    return bound


def without_docstring(function: Function) -> list[ast.stmt]:
    """The statements of a function. Empty if it has only a docstring."""
    return function.body if ast.get_docstring(function) is None else function.body[1:]


def leaves(
    block: Sequence[ast.stmt], arms: Callable[[ast.If], list[list[ast.stmt]]] = lambda s: [s.body, s.orelse]
) -> bool:
    """Whether every path through a block ends in an exit. `arms` gives those of an `if` that can run."""
    return any(
        isinstance(s, EXITS) or (isinstance(s, ast.If) and all(leaves(arm, arms) for arm in arms(s))) for s in block
    )


def index_parts(subscript: ast.Subscript) -> list[ast.expr]:
    return subscript.slice.elts if isinstance(subscript.slice, ast.Tuple) else [subscript.slice]


def method(cls: ast.ClassDef, name: str) -> ast.FunctionDef | None:
    return next((item for item in cls.body if isinstance(item, ast.FunctionDef) and item.name == name), None)


def root(node: ast.expr) -> ast.Name | None:
    """The `a` of `a.b.c`."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node if isinstance(node, ast.Name) else None


def imported(statement: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, with its meaning."""
    for alias in statement.names:
        if isinstance(statement, ast.ImportFrom):
            module = "." * statement.level + (f"{statement.module}." if statement.module else "")
            yield alias.asname or alias.name, module + alias.name
        elif alias.asname:
            yield alias.asname, alias.name
        else:
            yield (top := alias.name.partition(".")[0]), top


def is_full_slice(part: ast.expr) -> bool:
    """Whether a part of a subscript is `:` or `...`."""
    if isinstance(part, ast.Slice):
        return part.lower is None and part.upper is None and part.step is None
    return is_ellipsis(part)


def is_ellipsis(part: ast.expr) -> bool:
    return isinstance(part, ast.Constant) and part.value is ...


def is_new_axis(part: ast.expr) -> bool:
    return isinstance(part, ast.Constant) and part.value is None


def calls_in(*roots: ast.AST) -> list[ast.Call]:
    return [node for node in walk(*roots) if isinstance(node, ast.Call)]


def called(node: ast.AST | None) -> str:
    """The last name of what a call calls, as it is written. Empty for any other node."""
    return last_name(node.func) or "" if isinstance(node, ast.Call) else ""


def is_store(node: ast.AST | None) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)
