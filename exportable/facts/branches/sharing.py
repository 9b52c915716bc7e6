"""An arm may hand a tensor on as it is, where a fix gives a copy. A later write in place then tells them apart."""

import ast
from collections.abc import Iterator, Sequence

from exportable.facts.aliases import is_fresh, reads_elements, written_by
from exportable.facts.branches.fork import Fork, stored
from exportable.facts.code import Code
from exportable.facts.flow import Definition
from exportable.facts.inference.layers import layer_name
from exportable.facts.values import Built, Kind
from exportable.syntax.nodes import Function, calls_in, children, contains, dotted, end, is_store, method, start, walk

_Memory = set[Definition | str]
"""Where a tensor's memory may come from: the bindings of local names, and attributes by their dotted names."""
_MAX_DEPTH = 3
_COMPUTING = (
    "Conv",
    "Linear",
    "BatchNorm",
    "GroupNorm",
    "LayerNorm",
    "InstanceNorm",
    "AvgPool",
    "MaxPool",
    "Embedding",
)


def later_write_would_notice_a_copy(fork: Fork) -> bool:
    """Whether a tensor that one arm hands on has another holder, and either of the two may be changed afterwards."""
    code = fork.code
    arms = [fork.arm(True), fork.arm(False)]
    results = {name for name in stored([*arms[0], *arms[1]]) if fork.is_read_later(name)}
    memory: _Memory = set()
    for arm in arms:
        for statement in walk(*arm):
            if isinstance(statement, (ast.Return, ast.Assign)) and statement.value:
                memory |= _memory(code, statement.value)
        for name in results - stored(arm):
            memory |= _bound(code, code.definitions_at(name, fork.test), set())
    statement = code.statement(fork.node)
    results |= stored([statement]) if isinstance(fork.node, ast.IfExp) else set()
    return _is_told(code, fork.node, memory, results, 0)


def _is_told(code: Code, place: ast.expr | ast.stmt, memory: _Memory, results: set[str], depth: int) -> bool:
    function = code.function(place)
    if function is None or not memory:
        return False
    loops = [holder for holder in code.ancestors(place) if isinstance(holder, (ast.For, ast.While))]
    later = [
        node
        for node in code.members(function)
        if isinstance(node, (ast.expr, ast.stmt))
        and (end(node) >= end(place) or any(contains(loop, node) for loop in loops))
        and not (contains(place, node) and node is not place)
    ]
    is_held_here = any(
        isinstance(read, ast.Name)
        and read.id not in results
        and not is_store(read)
        and reads_elements(code, read)
        and _bound(code, [each for each in code.definitions(read) if start(each.node) < start(place)], set()) & memory
        for read in later
    )
    is_lent = any(isinstance(each, str) or each.kind == "parameter" for each in memory)
    if not (is_held_here or is_lent):
        return False
    if any(_memory(code, target) & memory for node in later for target in _written(code, node, is_held_here, 0)):
        return True
    returns = [node for node in code.members(function) if isinstance(node, ast.Return) and node.value]
    if not any(_memory(code, each.value) & memory for each in returns if each.value):
        return False
    for other, call in _calls_of(code, function):
        assigned = stored([other.statement(call)])
        if depth == _MAX_DEPTH or _is_told(other, call, _memory(other, call), assigned, depth + 1):
            return True
    return False


def _calls_of(code: Code, function: Function) -> Iterator[tuple[Code, ast.Call]]:
    owner = code.owner(function)
    return code.layer_calls(owner) if owner and function.name == "forward" else code.call_sites(function)


def _memory(code: Code, node: ast.expr, met: set[Definition] | None = None) -> _Memory:
    """What an expression may share. Any call may give back what it was passed, unless it is known to compute."""
    value = code.value(node)
    if value.is_number or value.kind in (Kind.SHAPE, Kind.BOOL, Kind.LAYER) or code.is_self(node):
        return set()
    if isinstance(node, ast.Name):
        return _bound(code, code.definitions(node), set() if met is None else met)
    if (name := dotted(node)) and name.startswith("self."):
        return {name} if value.is_tensor else set()
    if isinstance(node, (ast.BinOp, ast.Compare, ast.UnaryOp)) or is_fresh(code, node) or _computes(code, node):
        return set()
    parts = [node.value] if isinstance(node, ast.Subscript) else children(node)
    operands = [part.value if isinstance(part, ast.keyword) else part for part in parts]
    return {each for part in operands if isinstance(part, ast.expr) for each in _memory(code, part, met)}


def _bound(code: Code, definitions: Sequence[Definition], met: set[Definition]) -> _Memory:
    found: _Memory = set()
    for definition in definitions:
        if definition not in met:
            met.add(definition)
            found.add(definition)
            source = definition.node if definition.kind == "augment" else definition.value
            found |= _memory(code, source, met) if isinstance(source, ast.expr) else set()
    return found


def _computes(code: Code, node: ast.expr) -> bool:
    if not isinstance(node, ast.Call):
        return False
    built = code.value(node.func).built
    functions = (
        "conv1d",
        "conv2d",
        "conv3d",
        "linear",
        "avg_pool2d",
        "max_pool2d",
        "pad",
        "interpolate",
        "mean",
        "sum",
    )
    return code.is_torch_call(node, *functions) or (bool(built) and all(map(_is_computing, built)))


def _is_computing(layer: Built) -> bool:
    parts = _parts(layer)
    return any(map(_is_computing, parts)) if parts else (layer_name(layer) or "").startswith(_COMPUTING)


def _parts(layer: Built) -> list[Built]:
    """The layers of a `Sequential`."""
    given = layer.call.args if layer_name(layer) == "Sequential" else []
    return [part for argument in given for part in layer.code.value(argument).built if part != layer]


def _written(code: Code, node: ast.AST, doubts: bool, depth: int) -> list[ast.expr]:
    """What a node changes in place. With `doubts`, also what it gives to a layer that cannot be read."""
    if isinstance(node, ast.AugAssign):
        return [node.target]
    if isinstance(node, ast.Subscript) and is_store(node):
        return [node.value]
    if not isinstance(node, ast.Call):
        return []
    if tensor := written_by(code, node):
        return [tensor]
    given = [*node.args, *(keyword.value for keyword in node.keywords)]
    if code.is_pure(node):
        return []
    if code.qualified(node.func):  # `out=`, or `F.relu(x, True)`
        may_write = any(getattr(each, "value", None) is True for each in node.args[1:])
        outs = [keyword.value for keyword in node.keywords if keyword.arg == "out"]
        asked = any(keyword.arg == "inplace" for keyword in node.keywords)
        return outs or (given[:1] if may_write or asked else [])
    if built := code.value(node.func).built:
        return given if any(_layer_writes(layer, doubts, depth) for layer in built) else []
    if callees := code.callees(node):
        return given if any(_function_writes(*callee, doubts, depth) for callee in callees) else []
    is_method = isinstance(node.func, ast.Attribute) and code.value(node.func.value).is_tensor
    return given if doubts and not is_method else []


def _layer_writes(layer: Built, doubts: bool, depth: int) -> bool:
    """Whether a layer may change its input."""
    if parts := _parts(layer):
        computed = next((index for index, part in enumerate(parts) if _is_computing(part)), len(parts))
        return any(_layer_writes(part, doubts, depth + 1) for part in parts[:computed] if depth < _MAX_DEPTH)
    if layer_name(layer):
        if layer_name(layer) in ("Sequential", "ModuleList", "ModuleDict"):
            return doubts or any(keyword.arg == "inplace" for call in calls_in(layer.call) for keyword in call.keywords)
        flags = [keyword.value for keyword in layer.call.keywords if keyword.arg == "inplace"]
        asked = any(getattr(each, "value", None) is True for each in layer.call.args) and not _is_computing(layer)
        return asked or any(getattr(flag, "value", None) is not False for flag in flags)
    for other, cls in layer.code.lookup(layer.code.class_of(layer.call.func)):
        if isinstance(other, Code) and isinstance(cls, ast.ClassDef) and (forward := method(cls, "forward")):
            return _function_writes(other, forward, doubts, depth)
    return doubts


def _function_writes(code: Code, function: Function, doubts: bool, depth: int) -> bool:
    if depth >= _MAX_DEPTH:
        return doubts
    targets = (target for node in code.members(function) for target in _written(code, node, doubts, depth + 1))
    return any(getattr(each, "kind", "") == "parameter" for target in targets for each in _memory(code, target))
