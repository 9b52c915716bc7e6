"""A grid, mask or table that is kept from one call to the next: an export always builds it afresh."""

import ast

from exportable.authoring import Code, Edit, Harm, Kind, Replace, Report, Reports, Rule, assumed, safe
from exportable.facts.branches.caches import Cache, behind, cache, is_memoised, is_size, reads, stored_values, written
from exportable.facts.branches.fork import Fork, fork_at
from exportable.facts.dependence import dependence
from exportable.facts.effects import mutates
from exportable.syntax.nodes import called, calls_in, dotted, integer, is_store, last_name, walk
from exportable_rules.branches._conditions import forced

rule = Rule("size-cache", Harm.WRONG)

_MESSAGE = "What this cache holds when the export runs becomes a constant of the graph"
_TITLE = "Bypass the cache during export"


@rule.on(ast.If, precedence=30)
def rebuilt_when_stale(node: ast.If, code: Code) -> Reports:
    fork = fork_at(code, node)
    if fork is None or (found := cache(fork)) is None:
        return
    if any(isinstance(part, ast.NamedExpr) for part in walk(node.test)):
        yield Report(node, _MESSAGE, advice="During export, build the value without looking in the cache.")
        return
    edits = forced(fork, found.truth, varies=lambda part: reads(code, part, found.state) or dependence(code, part))
    edits += _hashable_keys(fork, found)
    grows = any(isinstance(part, ast.Compare) and _is_ordering(part) for part in walk(node.test))
    if grows:
        # A table that was built large enough is right, and cheaper than one that is built in the graph.
        fix = assumed(_TITLE, "a table built for this size is the start of a longer one", *edits)
        yield Report(node, _MESSAGE, fix, hint=not fork.was(found.truth) and _is_prebuilt(fork, found))
    elif _depends_on_size_alone(found) and not _is_updated_elsewhere(fork, found) and not _is_preset(fork, found):
        yield Report(node, _MESSAGE, safe(_TITLE, *edits))
    else:
        yield Report(node, _MESSAGE, assumed(_TITLE, "rebuilding gives what the cache held", *edits))


def _is_ordering(comparison: ast.Compare) -> bool:
    return any(isinstance(operator, (ast.Lt, ast.LtE, ast.Gt, ast.GtE)) for operator in comparison.ops)


def _is_prebuilt(fork: Fork, found: Cache) -> bool:
    """Whether the constructor fills the cache, rather than an earlier call."""
    starts_blank = any(
        isinstance(value, ast.Constant) and not value.value and getattr(code.function(store), "name", "") == "__init__"
        for code, store, value in stored_values(fork.code, walk(fork.test), found)
    )
    return not starts_blank or _constructor_calls_builder(fork)


def _constructor_calls_builder(fork: Fork) -> bool:
    code = fork.code
    names = {getattr(code.function(fork.node), "name", None)}
    names |= {last_name(call.func) for call in calls_in(fork.node) if code.callees(call)}
    constructors = [
        part for part in getattr(code.owner(fork.node), "body", ()) if getattr(part, "name", "") == "__init__"
    ]
    return any(called(call) in names for call in calls_in(*constructors))


def _depends_on_size_alone(found: Cache) -> bool:
    """Nothing random, nothing learned, nothing taken from an input's values or from the cache's earlier content."""
    last = max(index for index, builder in enumerate(found.builders) if written([builder]))
    own = set(walk(*(statement for _, statement in found.builders)))
    for index, (code, statement) in enumerate(found.builders[: last + 1]):
        stale = found.state - written(found.builders[:index])
        for part in walk(statement):
            if isinstance(part, ast.Call) and _is_random_or_saved(part):
                return False
            if not isinstance(part, (ast.Name, ast.Attribute)) or not isinstance(part.ctx, ast.Load):
                continue
            if _is_asked_only_its_form(part, code.parent(part)):
                continue
            is_given = isinstance(part, ast.Name) and any(each.node not in own for each in code.definitions(part))
            if dotted(part) in stale or (is_given and code.value(part).is_tensor):
                return False
    return True


def _is_random_or_saved(call: ast.Call) -> bool:
    name = last_name(call.func) or ""
    is_saved = name == "register_buffer" and len(call.args) + len(call.keywords) < 3
    return is_saved or "rand" in name or name.startswith(("Parameter", "normal", "uniform", "dropout"))


def _is_updated_elsewhere(fork: Fork, found: Cache) -> bool:
    """State that the same call goes on to change is a memory, which rebuilding would erase."""
    code = fork.code
    own = set(walk(*(statement for _, statement in found.builders)))
    for part in walk(code.function(fork.node) or fork.node):
        if part not in own and isinstance(part, (ast.Name, ast.Attribute)) and dotted(part) in found.state:
            while isinstance(holder := code.parent(part), ast.Subscript) and holder.value is part:
                part = holder
            if is_store(part) or mutates(getattr(holder, "attr", "")):
                return True
    return False


def _is_preset(fork: Fork, found: Cache) -> bool:
    """Whether other code stores a value of its own there, such as a learned table that only other sizes replace."""
    code, own = fork.code, set(walk(*(statement for _, statement in found.builders)))
    builders = {last_name(part.func) for part in own if isinstance(part, ast.Call)}
    stores = stored_values(code, behind(code, fork.test), found)
    return any(store not in own and not _is_blank_or_built(other, value, builders) for other, store, value in stores)


def _is_blank_or_built(code: Code, value: ast.expr, builders: set[str | None]) -> bool:
    value = code.origin(value)
    if isinstance(value, ast.Name) and code.value(value).kind in (Kind.TENSOR, Kind.UNKNOWN):
        return False
    for call in walk(value):
        name = last_name(call.func) if isinstance(call, ast.Call) else "range"
        is_placeholder = name in ("empty", "zeros") and all(
            integer(size) in (0, 1) for size in getattr(call, "args", ())
        )
        if not (is_placeholder or name in ("range", "dict", "list", "OrderedDict") or name in builders):
            return False
    return True


def _is_asked_only_its_form(node: ast.expr, holder: ast.AST | None) -> bool:
    if isinstance(holder, ast.Attribute):
        return holder.attr in ("shape", "size", "dtype", "device") or holder.attr.startswith("new_")
    if isinstance(holder, ast.Subscript):
        return isinstance(holder.ctx, ast.Store)
    return isinstance(holder, ast.Call) and last_name(holder.func) in ("to", "type_as", "len") and node in holder.args


def _hashable_keys(fork: Fork, found: Cache) -> list[Edit]:
    """A symbolic size cannot be hashed, so an export files its entry under a key that no input has."""
    code = fork.code
    keys: list[ast.expr] = []
    for part in walk(code.function(fork.node) or fork.node):
        if isinstance(part, ast.Subscript) and dotted(part.value) in found.state:
            keys.append(part.slice)
        elif isinstance(part, ast.Call) and last_name(part.func) == "get" and reads(code, part.func, found.state):
            keys += part.args[:1]
    keys = [key for key in keys if not isinstance(key, ast.Slice) and any(is_size(code, p) for p in behind(code, key))]
    is_table = any(
        isinstance(part, ast.Compare) and isinstance(part.ops[0], (ast.In, ast.NotIn)) for part in walk(fork.test)
    )
    if not keys or not (is_table or any(last_name(part) == "get" for part in behind(code, fork.test))):
        return []
    definition = code.definition(keys[0])
    if definition and definition.expression and isinstance(definition.node, ast.Name):
        uses = code.uses(definition.node)
        if all(use in keys or use in walk(fork.test) for use in uses):
            keys = [definition.expression]
    return [
        Replace(key, "{none} if {exporting}() else {key}", none=_unused_key(code, key), key=_bracketed(code, key))
        for key in keys
    ]


def _bracketed(code: Code, key: ast.expr) -> ast.expr | str:
    return f"({code.text(key)})" if isinstance(key, ast.Tuple) and not code.text(key).startswith("(") else key


def _unused_key(code: Code, key: ast.expr) -> str:
    if code.value(key).kind in (Kind.SEQUENCE, Kind.SHAPE):
        return "()"
    return "-1" if code.value(key).is_number else '""'


@rule.on(ast.Call)
def memoised(node: ast.Call, code: Code) -> Reports:
    """`functools.lru_cache` hashes its arguments."""
    if not isinstance(node.func, ast.Name) or not node.args:
        return
    if is_memoised(code, node) and any(dependence(code, argument) for argument in node.args):
        edit = Replace(node.func, "{f}.__wrapped__ if {exporting}() else {f}", f=node.func)
        yield Report(node, "This cache is keyed on a size, which an export cannot hash", safe(_TITLE, edit))
