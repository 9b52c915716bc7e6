"""A grid, mask or table that is kept from one call to the next: an export always builds it afresh."""

import ast

from exportable.authoring import (
    DYNAMO,
    Before,
    Code,
    Edit,
    Harm,
    Hole,
    Kind,
    Replace,
    Report,
    Reports,
    Rule,
    assumed,
    during_export,
)
from exportable.facts.branches.caches import (
    Cache,
    behind,
    cache,
    is_restored,
    is_size,
    memoised_function,
    reads,
    stored_values,
)
from exportable.facts.branches.fork import Fork, fork_at
from exportable.facts.dependence import dependence
from exportable.syntax.nodes import FUNCTIONS, called, calls_in, contains, dotted, last_name, start, walk
from exportable_rules.branches._conditions import SCRATCH, forced

rule = Rule("size-cache", Harm.WRONG)

_MESSAGE = "What this cache holds when the export runs becomes a constant of the graph"
_TITLE = "Bypass the cache during export"
_ASSUMES = "rebuilding gives what the cache held, with operators that export"
_ADVICE = "During export, build the value in a local variable, and neither read nor write the cache."


@rule.on(ast.If, precedence=30)
def rebuilt_when_stale(node: ast.If, code: Code) -> Reports:
    fork = fork_at(code, node)
    if fork is None or (found := cache(fork)) is None:
        return
    if any(isinstance(part, ast.NamedExpr) for part in walk(node.test)):
        yield Report(node, _MESSAGE, advice=_ADVICE)
        return
    edits = forced(fork, found.truth, varies=lambda part: reads(code, part, found.state) or dependence(code, part))
    edits += (keys := _hashable_keys(fork, found))
    if not keys and not is_restored(code, node, found):
        if scratch := _on_a_scratch_copy(fork, found):
            edits += scratch
        elif code.exporter != "torchscript":
            yield Report(node, _MESSAGE, advice=_ADVICE)
            return
    if any(isinstance(part, ast.Compare) and _is_ordering(part) for part in walk(node.test)):
        # A table that was built large enough is right, and cheaper than one that is built in the graph.
        fix = assumed(_TITLE, "a table built for this size is the start of a longer one", *edits)
        yield Report(node, _MESSAGE, fix, hint=not fork.run_took(found.truth) and _is_prebuilt(fork, found))
    else:
        yield Report(node, _MESSAGE, assumed(_TITLE, _ASSUMES, *edits))


def _on_a_scratch_copy(fork: Fork, found: Cache) -> list[Edit]:
    """Have the rebuilding, and all that reads its result, work on a copy of `self`."""
    code, function, owner = fork.code, fork.code.function(fork.node), fork.code.owner(fork.node)
    if function is None or owner is None or not all(name.startswith("self.") for name in found.state):
        return []
    methods = [each for each in owner.body if isinstance(each, FUNCTIONS) and each.name != "__init__"]
    readers = [each for each in methods if any(dotted(part) in found.state for part in walk(each))]
    calls: list[ast.AST] = [call for call in calls_in(*readers) if dotted(call.func) == f"self.{function.name}"]
    firsts = {code.function(place): place for place in sorted(calls or [fork.node], key=start, reverse=True)}
    tops = [next(s for s in holder.body if contains(s, place)) for holder, place in firsts.items() if holder]
    return [during_export(Before(top, "self = {scratch}(self)", scratch=SCRATCH), scripts=False) for top in tops]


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
    return [Replace(key, _unused_key(code, key)) for key in keys]


def _unused_key(code: Code, key: ast.expr) -> str:
    if code.value(key).kind in (Kind.SEQUENCE, Kind.SHAPE):
        return "()"
    return "-1" if code.value(key).is_number else '""'


@rule.on(ast.Call)
def memoised(node: ast.Call, code: Code) -> Reports:
    """`functools.lru_cache` hashes its arguments. A traced size is a tensor, which hashes and never hits."""
    given = [*node.args, *(keyword.value for keyword in node.keywords)]
    if not given or not (wrapped := memoised_function(code, node)):
        return
    if any(dependence(code, argument) for argument in given):
        if wrapped.takes_receiver and isinstance(node.func, ast.Attribute):
            keywords = [code.text(keyword) for keyword in node.keywords]
            given_again: list[Hole] = [node.func.value, *node.args, *keywords]
            edit = Replace(node, "{f}.__wrapped__({given})", f=node.func, given=given_again)
        else:
            edit = Replace(node.func, "{f}.__wrapped__", f=node.func)
        message = "This cache is keyed on a size, which the dynamo exporter cannot hash"
        yield Report(node, message, assumed(_TITLE, _ASSUMES, edit), harm=Harm.FAILS, exporters=DYNAMO)
