"""Operators that export only while the exporter knows their input's sizes.

A computed size hides the sizes of all that follows it, even in an export whose axes are fixed. What follows may lie in
a caller, or in another layer of the same model.
"""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache

from exportable.facts.code import Code, once_per_node
from exportable.facts.inference.layers import layer_name
from exportable.facts.values import Built, Valued
from exportable.index.names import Symbol
from exportable.project import Project
from exportable.syntax.nodes import FUNCTIONS, Function, called, end, names_in, start

_Definition = Function | ast.ClassDef

_NEEDS_SIZES = re.compile(
    r"unfold|(instance|batch)_norm|InstanceNorm\dd|(adaptive_(avg|max)_p|Adaptive(Avg|Max)P)ool\dd"
)
_NEEDS_CONSTANT_INPUT = ("inverse", "inv", "solve", "diag")
_NEEDS_CONSTANTS = re.compile(
    r"(avg|max|lp)_pool\dd|(Avg|Max)Pool\dd|conv(_transpose)?\dd|(layer|group)_norm|roll|unfold|pixel_(un)?shuffle"
)
_CONVOLUTION = re.compile(r"conv(_transpose)?\dd")
_OLD_OPSET = re.compile(rb"(?:opset|OPSET)(?:_version|_VERSION)?\b\W+(?:type=int, |int = )?(?:default=)?([789]|10)\b")
_MAX_DEFINITIONS = 60


def later_need_for_sizes(code: Code, node: ast.AST) -> str | None:
    """Words for what may run after a node and then need its sizes. None after a run, which would try it."""
    function = None if code.watched else code.function(node)
    if function is None:
        return None
    for call in _calls(code, function):
        if end(call) > start(node) and (name := _need(code, call) or _constant_need(call)):
            return f"the `{name}` after it"
    outermost = [holder for holder in (function, *code.ancestors(function)) if isinstance(holder, _Definition)][-1]
    return _need_around(code, outermost, function)


def _constant_need(call: ast.Call) -> str | None:
    return called(call) if called(call) in _NEEDS_CONSTANT_INPUT else None


def _need_around(code: Code, home: _Definition, function: Function) -> str | None:
    is_used, needs = _needs_around(code, home)
    runs_once = not is_used and function.name == "forward"
    return next((words for holder, words in needs if not (runs_once and holder is function)), None)


@once_per_node
def _needs_around(code: Code, home: _Definition) -> tuple[bool, list[tuple[Function | None, str]]]:
    """Whether anything uses a definition; and the needs in it, in its users, and in all that those use."""
    if _names_old_opset(code.session.project):
        return True, [(None, "an opset below 11")]
    region = {home: code}
    needs: list[tuple[Function | None, str]] = []
    is_used = False
    for neighbours in (_users, _used):
        pending = list(region.items())
        for definition, file in pending:
            if neighbours is _used:
                needs += _needs_in(file, definition)
                if needs and definition is not home:
                    return is_used, needs
            for other, found in neighbours(file, definition):
                if found not in region:
                    region[found] = other
                    pending.append((found, other))
                    is_used |= neighbours is _users
                if len(region) > _MAX_DEFINITIONS:
                    return True, [*needs, (None, "the rest of the model")]
    return is_used, needs


@lru_cache(maxsize=1)
def _names_old_opset(project: Project) -> bool:
    return any((b"opset" in text or b"OPSET" in text) and _OLD_OPSET.search(text) for text in project.contents.values())


def _needs_in(code: Code, definition: _Definition) -> Iterator[tuple[Function | None, str]]:
    for call in _calls(code, definition):
        if (name := _need(code, call)) and code.reached(call):
            function = code.function(call)
            yield function, f"the `{name}` in `{code.qualified_name(function or definition)}`"


def _users(code: Code, definition: _Definition) -> Iterator[tuple[Code, _Definition]]:
    symbol = code.symbol(definition)
    callers = code.session.project.index.callers
    for user in callers.naming(symbol):
        for other, each in code.lookup(user):
            if (callers.calls(user, symbol) or symbol in _named_in(other, each)) and _is_part(other, each):
                yield other, each


def _is_part(code: Code, definition: _Definition) -> bool:
    """Whether it may be part of a model, or put one together. A script or a test returns nothing."""
    if isinstance(definition, ast.ClassDef) or code.reached(definition):
        return True
    return any(isinstance(node, ast.Return) and node.value for node in code.members(definition))


def _used(code: Code, definition: _Definition) -> Iterator[tuple[Code, _Definition]]:
    for symbol in _named_in(code, definition):
        yield from code.lookup(symbol)


@once_per_node
def _named_in(code: Code, definition: _Definition) -> list[Symbol]:
    names = [node.func for node in code.members(definition) if isinstance(node, ast.Call)]
    arguments = [argument for node in _calls(code, definition) for argument in node.args]
    meanings = map(code.meaning, (*names, *arguments, *getattr(definition, "bases", ())))
    return list(dict.fromkeys(meaning for meaning in meanings if isinstance(meaning, Symbol)))


@once_per_node
def _calls(code: Code, holder: _Definition) -> list[ast.Call]:
    return [node for node in code.members(holder) if isinstance(node, ast.Call)]


def _need(code: Code, call: ast.Call) -> str | None:
    name, function = called(call), code.function(call)
    if isinstance(function, FUNCTIONS) and function.name == "__init__":
        return None
    if isinstance(call.func, ast.Attribute) and code.is_self(call.func.value):
        built = code.value(call.func).built
        return next(filter(None, (_layer_need(each, _from_convolution(code, call)) for each in built)), None)
    if _NEEDS_CONSTANTS.fullmatch(name) and _is_given_a_size(code, call):
        return name
    if name == "repeat_interleave" or (_CONVOLUTION.fullmatch(name) and _has_computed_kernel(code, call)):
        return name
    if name == "interpolate" and any(getattr(each.value, "value", None) == "area" for each in call.keywords):
        return name
    return None if code.qualified(call.func) == "torch.nn.functional.unfold" else _named(code, name, call.args[1:2])


def _has_computed_kernel(code: Code, call: ast.Call) -> bool:
    """Whether a convolution's kernel may come from the input, as in a Siamese tracker."""
    kernels = [*call.args[1:2], *(keyword.value for keyword in call.keywords if keyword.arg == "weight")]
    return any("self" not in names_in(code.origin(kernel)) for kernel in kernels)


def _is_given_a_size(code: Code, call: ast.Call) -> bool:
    return any(code.value(each).sized for each in (*call.args, *(keyword.value for keyword in call.keywords)))


def _from_convolution(code: Code, call: ast.Call) -> bool:
    source = code.origin(call.args[0]) if call.args else None
    built = code.value(source.func).built if isinstance(source, ast.Call) else ()
    return bool(built) and all(map(_is_convolution, built))


def _is_convolution(built: Built) -> bool:
    return (layer_name(built) or "").startswith("Conv")


def _layer_need(layer: Built, channels_known: bool, depth: int = 0) -> str | None:
    """A normalisation needs only the channels, which its own weights or a convolution's give."""
    name = layer_name(layer) or ""
    options = {keyword.arg: getattr(keyword.value, "value", ...) for keyword in layer.call.keywords}
    if name.startswith("InstanceNorm"):
        return None if channels_known or options.get("affine") is True else name
    if "BatchNorm" in name:
        has_weights = options.get("affine", True) is True and None not in options and len(layer.call.args) < 4
        return None if channels_known or has_weights else name
    if name == "Upsample":
        return name if options.get("mode") == "area" else None
    if name != "Sequential" or depth > 4:
        return _named(layer.code, name, [*layer.call.args, *(each.value for each in layer.call.keywords)][:1])
    for part in layer.call.args:
        built = layer.code.value(part).built
        if need := next(filter(None, (_layer_need(each, channels_known, depth + 1) for each in built)), None):
            return need
        channels_known = bool(built) and all(map(_is_convolution, built))
    return None


def _named(code: Valued, name: str, size: list[ast.expr]) -> str | None:
    is_global = "daptive" in name and size and code.value(size[0]).constant in (1, (1,), (1, 1), (1, 1, 1))
    return name if _NEEDS_SIZES.fullmatch(name) and not is_global else None
