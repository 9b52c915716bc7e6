"""Recognises a branch that rebuilds stored state when the size it was built for has changed."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from exportable.facts.branches.fork import Fork
from exportable.facts.code import Code, once_per_node
from exportable.facts.dependence import Dependence, dependence
from exportable.index.names import Symbol
from exportable.syntax.nodes import FUNCTIONS, called, calls_in, dotted, is_store, last_name, walk


class Cache(NamedTuple):
    truth: bool
    """The outcome that rebuilds."""
    state: frozenset[str]
    """The dotted names that rebuilding writes."""
    builders: list[tuple[Code, ast.stmt]]
    """The statements that rebuild, with those of the methods that they call."""


def cache(fork: Fork) -> Cache | None:
    if not isinstance(fork.node, ast.If) or getattr(fork.code.function(fork.node), "name", "") == "__init__":
        return None
    if not _may_store_state(fork.code, fork.code.function(fork.node) or fork.node):
        return None
    parts = behind(fork.code, fork.test)
    if not any(map(_compared, parts)):
        return None
    read = {name for part in parts if (name := _state_name(fork.code, part))}
    if not read:
        return None
    found = []
    for truth in (True, False):
        if read & written([(fork.code, statement) for statement in fork.arm(truth)]) or any(
            map(_is_method_call, fork.arm(truth))
        ):
            builders = _with_methods(fork.code, fork.arm(truth))
            if read & (state := written(builders)):
                found.append(Cache(truth, frozenset(state), builders))
    found = [each for each in found if _is_keyed_on_size(fork, each.state)]
    return max(found, key=lambda each: len(each.builders), default=None)


@once_per_node
def _may_store_state(code: Code, function: ast.AST) -> bool:
    """A quick look at a whole function, which spares most branches a closer one."""
    if not isinstance(function, FUNCTIONS) or code.scope(function).stores or code.scope(function).shared:
        return True
    calls = [each for each in code.members(function) if type(each) is ast.Expr]
    return any(_is_method_call(each) or called(each.value) in ("register_buffer", "setattr") for each in calls)


def _is_keyed_on_size(fork: Fork, state: frozenset[str]) -> bool:
    """Whether one comparison or look-up holds both the state and a size that is not the state's own."""
    code = fork.code
    for part in behind(code, fork.test):
        sides = _compared(part)
        given = [side for side in sides if not reads(code, side, state)]
        if len(given) < len(sides) and any(is_size(code, inner) for side in given for inner in behind(code, side)):
            return True
    return False


def _compared(node: ast.expr) -> list[ast.expr]:
    """The sides of a comparison or look-up that may hold a size."""
    if isinstance(node, ast.Call) and last_name(node.func) == "get":
        return [node.func, *node.args[:1]]
    if isinstance(node, ast.Compare) and not isinstance(node.ops[0], (ast.Is, ast.IsNot)):
        return [node.left, *node.comparators]
    return []


def behind(code: Code, node: ast.expr, depth: int = 0) -> list[ast.expr]:
    """The parts of an expression, and of the keys and look-ups that its names were assigned."""
    parts = [part for part in walk(node) if isinstance(part, ast.expr)]
    for part in parts.copy() if depth < 2 else ():
        if isinstance(part, ast.Name) and (origin := code.origin(part)) is not part:
            is_computed = isinstance(origin, ast.Call) and last_name(origin.func) not in _KEY_MAKERS
            parts += [] if is_computed else behind(code, origin, depth + 1)
    return parts


_KEY_MAKERS = {"get", "getattr", "str", "repr", "tuple", "format", "size"}


def is_size(code: Code, node: ast.expr) -> bool:
    if not isinstance(node, (ast.Name, ast.Attribute, ast.Subscript, ast.Call)):
        return False
    holder = code.parent(node)
    is_indexed = isinstance(holder, ast.Subscript) and holder.value is node
    is_counted = isinstance(holder, ast.Call) and last_name(holder.func) == "len"
    return not is_indexed and not is_counted and dependence(code, node) is Dependence.SIZE


def reads(code: Code, node: ast.expr, state: frozenset[str]) -> bool:
    return any(_state_name(code, part) in state for part in behind(code, node))


def _state_name(code: Code, node: ast.AST) -> str | None:
    """`self.name`, also by way of `hasattr` or `getattr`, or a module-level variable."""
    match node:
        case ast.Attribute(value=ast.Name(id="self" | "cls")):
            return dotted(node)
        case ast.Call(args=[ast.Name(id="self"), ast.Constant(value=str(name)), *_]):
            return f"self.{name}"
        case ast.Name(id=name) if name != "self" and not code.qualified(node):
            function = code.function(node)
            return name if not code.definitions(node) or (function and name in code.scope(function).shared) else None
    return None


def _is_method_call(statement: ast.stmt) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and (dotted(call.func) or "").startswith("self.")


def _with_methods(code: Code, block: Sequence[ast.stmt]) -> list[tuple[Code, ast.stmt]]:
    found = [(code, statement) for statement in block]
    for call in calls_in(*block):
        if (dotted(call.func) or "").startswith("self."):
            found += [(other, statement) for other, method in code.callees(call) for statement in method.body]
    return found


def written(builders: Sequence[tuple[Code, ast.stmt]]) -> set[str]:
    names = set()
    for code, statement in builders:
        for part in walk(statement):
            if isinstance(part, ast.Call) and last_name(part.func) in ("register_buffer", "setattr"):
                given = [getattr(argument, "value", None) for argument in part.args[:2]]
                names |= {f"self.{name}" for name in given if isinstance(name, str)}
            elif is_store(part) and not _is_local(code, part):
                while isinstance(part, ast.Subscript):
                    part = part.value
                names |= {name} if (name := _state_name(code, part)) else set()
    return names


def _is_local(code: Code, target: ast.AST) -> bool:
    function = code.function(target) if isinstance(target, ast.Name) else None
    return function is not None and getattr(target, "id", "") not in code.scope(function).shared


def is_restored(code: Code, place: ast.AST, found: Cache) -> bool:
    """Whether torch.export takes a rebuilding back: it does for the plain attributes that a module starts with."""
    owner = code.owner(place)
    selves = [part for part in walk(code.function(place) or place) if code.is_self(part)]
    if owner is None or not selves or not code.is_model(selves[0]):
        return False
    for name in found.state:
        stores = code.attribute_stores_of(owner, name.removeprefix("self.")) if name.startswith("self.") else []
        if any(isinstance(store, ast.Call) for _, store in stores):
            return False
        if not any(getattr(other.function(store), "name", "") == "__init__" for other, store in stores):
            return False
    return True


class Memoised(NamedTuple):
    takes_receiver: bool
    """It is a method, so the function under the cache wants `self` or `cls` too."""


def memoised_function(code: Code, call: ast.Call) -> Memoised | None:
    """What a call goes to, if that is through `functools.lru_cache` or `cache`."""
    if not code.source.mentions("cache") and last_name(call.func) not in code.names.memoised_names:
        return None
    if not dotted(call.func) or code.qualified(call.func):
        return None
    callee = code.meaning(call.func)
    if isinstance(callee, Symbol) and code.names.is_function(callee) and not code.names.is_memoised(callee):
        return None
    is_local = isinstance(call.func, ast.Name) and callee is None
    for other, function in code.callees(call) if is_local or last_name(call.func) in code.names.memoised_names else ():
        binders = [name for each in function.decorator_list if (name := dotted(each)) in _BINDERS]
        if any(_memoises(other, each) for each in function.decorator_list[len(binders) :][:1]):
            is_method = isinstance(other.parent(function), ast.ClassDef) and "staticmethod" not in binders
            return Memoised(is_method and (callee is None or "classmethod" in binders))
    made: list[tuple[Code, ast.expr | None]] = []
    if isinstance(call.func, ast.Name):
        made = [(code, code.module_constant(call.func))]
    elif isinstance(call.func, ast.Attribute) and code.is_self(call.func.value):
        made = [
            (other, getattr(other.parent(store), "value", None)) for other, store in code.attribute_stores(call.func)
        ]
    wraps = bool(made) and all(isinstance(value, ast.Call) and _memoises(other, value.func) for other, value in made)
    return Memoised(False) if wraps else None


_BINDERS = ("staticmethod", "classmethod")


def _memoises(code: Code, decorator: ast.expr) -> bool:
    return code.qualified(getattr(decorator, "func", decorator)) in ("functools.lru_cache", "functools.cache")


def stored_values(code: Code, parts: Iterable[ast.AST], found: Cache) -> Iterator[tuple[Code, ast.expr, ast.expr]]:
    """Each store to the attributes of a cache that are among some nodes, with what it stores."""
    for part in parts:
        if isinstance(part, ast.Attribute) and dotted(part) in found.state:
            for other, store in code.attribute_stores(part):
                values = (
                    store.args[1:2]
                    if isinstance(store, ast.Call)
                    else [getattr(other.statement(store), "value", store)]
                )
                yield from ((other, store, value) for value in values)
