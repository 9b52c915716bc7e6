"""Whether an expression follows the input. One walk, `_trace`, finds what it takes from the input, and the rest are
views of that: of what kind it is (`dependence`), how sure (`evidence`), and where from (`array_source`).

A run can tell; the source can only suggest it.
"""

import ast
import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from exportable.facts.aliases import history, stored_into
from exportable.facts.code import Code, once_per_node
from exportable.facts.failures import Failure
from exportable.facts.inference.calls import counted_range
from exportable.facts.values import ARITHMETIC, Kind, Value
from exportable.syntax.nodes import calls_in, children, contains, last_name, walk

_ABOUT_TYPES = {"isinstance", "hasattr", "callable", "exists", "is_tensor", "is_floating_point", "is_complex", "dim"}
_ABOUT_MODES = {"is_scripting", "is_tracing", "is_compiling", "is_grad_enabled"}
REDUCTIONS = {*"any all max min amax amin sum mean std var norm median count_nonzero".split()}
_READS_VALUES = {*REDUCTIONS, "item", "equal", "allclose", "isnan", "isinf", "isfinite"}
_OPERATORS = (ast.BoolOp, ast.UnaryOp, ast.Compare, ast.BinOp)
_NUMBER_TYPES = {"int", "float", "bool", "shape", "none"}
_NO_NUMBERS = (Kind.OTHER, Kind.OBJECT, Kind.LAYER, Kind.NONE, Kind.ARRAY)

# Names only rank a finding against a hint.
_SERVED_AXIS = re.compile(
    r"(\w+_)?([hwt]|ht|wd|height|width|rows|cols|length|len|seqlen|frames|batch|bs|bsz)(_size|_?\d|_\w{1,3})?", re.I
)
CHANNELS = re.compile(r"^[cC]$|chan|_ch$|dim$|features$")


class Dependence(IntEnum):
    NONE = 0
    SIZE = 1
    VALUE = 2


class Evidence(IntEnum):
    NONE = 0
    POSSIBLE = 1
    """It comes from a shape, but may be a channel count. Only a hint."""
    LIKELY = 2
    """It comes from a batch size, from the last axes of an image, or from what is named as a height or length."""
    SEEN = 3

    @property
    def hint(self) -> bool:
        return self is Evidence.POSSIBLE


class _Read(NamedTuple):
    """A tensor, or a number that was taken from one, behind an expression."""

    node: ast.expr
    value: Value
    of: Dependence
    is_settled: bool
    """It, or a number on the way, is one that a run showed to be always the same."""


def dependence(code: Code, node: ast.expr) -> Dependence:
    """What a test or a Python number follows."""
    if not code.watched and _is_setting(code, node):
        return Dependence.NONE
    followed = (read.of for read in _reads(code, node) if _follows(code, read))
    return max(followed, default=Dependence.NONE)


def _is_setting(code: Code, node: ast.AST) -> bool:
    """Whether a test reads only settings. Most do, and their values would take long to work out."""
    if isinstance(node, ast.Constant) or (isinstance(node, ast.expr) and _is_about_types(node)):
        return True
    if isinstance(node, ast.Call):
        return last_name(node.func) in _ABOUT_MODES
    if isinstance(node, ast.Name):
        definition = code.definition(node)
        annotation = getattr(definition.node, "annotation", None) if definition else None
        return annotation is not None and last_name(annotation) in ("bool", "str") and not code.value(node).sized
    if isinstance(node, (*_OPERATORS, ast.Tuple)):
        return all(_is_setting(code, part) for part in children(node))
    return code.is_set_when_built(node)


def _follows(code: Code, read: _Read) -> bool:
    value = read.value
    if isinstance(read.node, _OPERATORS):  # its operands tell
        return False
    if read.of is Dependence.SIZE:
        return value.dynamic is not False or _was_hidden(code, read.node) or _stopped_export(code, read.node)
    # Without a run, a name that is only guessed to be a tensor is not enough.
    calls = [call for call in calls_in(code.origin(read.node)) if isinstance(call.func, ast.Attribute)]
    return not value.weight and bool(value.seen or any(last_name(call.func) in _READS_VALUES for call in calls))


def _stopped_export(code: Code, size: ast.expr) -> bool:
    """Whether dynamo could not decide a test of this size. Then values decide it, though no probe changed it."""
    if not code.failed(Failure.UNKNOWN_SIZE):
        return False
    branch = code.statement(size)
    return isinstance(branch, ast.If) and contains(branch.test, size) and code.blamed(branch.test)


def _was_hidden(code: Code, size: ast.expr) -> bool:
    """Whether a size varies though one read of it did not, as `w` in `h == 224 and w == 224`, which is seldom read."""
    if not any(isinstance(test, ast.BoolOp) and not contains(test.values[0], size) for test in code.ancestors(size)):
        return False
    tensor, axis = (None, None) if isinstance(size, ast.Name) else code.value(size).size_of or (None, None)
    found = code.definition(tensor or size)
    reads = code.uses(found.node) if found and isinstance(found.node, (ast.Name, ast.arg)) else []
    runs = [seen for read in reads if (seen := code.seen(read))]
    if axis is None:
        return any(seen.varies for seen in runs)
    return any(axis % rank in seen.dynamic_axes for seen in runs for rank in seen.ranks if rank)


def check_dependence(code: Code, condition: ast.expr) -> Dependence:
    """What a check's condition depends on. Skipping one is cheap, so a guessed tensor or an unvaried size counts."""
    if code.during_export(condition) is not None or _is_about_types(condition):
        return Dependence.NONE
    if found := [read.of for read in _reads(code, condition)]:
        return max(found)
    return Dependence.VALUE if code.value(condition).kind is Kind.BOOL and code.blamed(condition) else Dependence.NONE


def evidence(code: Code, *nodes: ast.expr | None) -> Evidence:
    """How sure it is that one of these numbers, or sequences of numbers, changes with the input."""
    numbers = [node for node in nodes if node is not None and not code.value(node).is_tensor]
    reads = [read for node in numbers for read in _reads(code, node)]
    if code.watched:
        varied = any(read.value.seen and read.value.seen.varies and not read.is_settled for read in reads)
        return Evidence.SEEN if varied else Evidence.NONE
    sizes = [read for read in reads if read.value.sized and not read.value.is_tensor]
    if not sizes:
        return Evidence.NONE
    return Evidence.LIKELY if any(_is_served(code, read) for read in sizes) else Evidence.POSSIBLE


def _is_served(code: Code, size: _Read) -> bool:
    for name in walk(size.node):
        if isinstance(name, ast.Name) and code.value(name).sized:
            unpacked = code.definition(name)
            of_an_image = unpacked is not None and unpacked.count == 4 and unpacked.position in ((2,), (3,))
            if _SERVED_AXIS.fullmatch(name.id) or (of_an_image and not _is_feature_axis(name.id)):
                return True
    return 0 in size.value.axes


def _is_feature_axis(name: str) -> bool:
    """Whether a size is named like a number of features, as the last of `B, L, H, E = queries.shape` is."""
    return bool(CHANNELS.search(name)) or name.lower() in ("d", "e") or name.startswith("d_")


def array_source(code: Code, array: ast.expr) -> ast.expr | None:
    """The tensor or size that an array is worked out from."""
    sizes = []
    for node, value, _, is_settled in _trace(code, array, through_calls=True):
        if tensor := _sure_tensor(node, value):
            if not code.value(tensor).weight:
                return node
        elif _holds_numbers(value) and (value.valued or not (is_settled or value.dynamic is False)):
            sizes.append(node)
    return sizes[0] if sizes else None


def tests_a_type(atom: ast.expr) -> bool:
    if isinstance(atom, ast.Compare):
        return isinstance(atom.ops[0], (ast.Is, ast.IsNot))
    return isinstance(atom, ast.Call) and last_name(atom.func) == "isinstance"


@once_per_node
def _reads(code: Code, node: ast.expr) -> list[_Read]:
    return list(_trace(code, node, through_calls=False))


def _trace(code: Code, root: ast.expr, through_calls: bool) -> Iterator[_Read]:
    """What an expression reads, nearest first, through arithmetic, names and containers.

    An array may also come `through_calls` of any kind.
    """
    pending = [(root, False)]
    met = set(pending)
    for node, is_settled in pending:
        # A loop's counter is a plain number during export, even where the loop's length is not.
        if isinstance(node, ast.Constant) or _is_about_types(node) or counted_range(code, node):
            continue
        if isinstance(node, ast.BoolOp) and code.during_export(node) is not None:
            continue
        value = code.value(node)
        is_settled |= bool(value.seen and not value.seen.varies and value.seen.types <= _NUMBER_TYPES)
        if of := Dependence.NONE if isinstance(node, ast.BoolOp) else _kind_of_read(node, value):
            yield _Read(node, value, of, is_settled)
        parts = _parts(code, node, value)
        if through_calls and not (_sure_tensor(node, value) or (of and _holds_numbers(value))):
            parts = [*parts, *_operands(code, node)]
        steps = [(part, is_settled) for part in dict.fromkeys(parts) if (part, is_settled) not in met]
        pending += steps
        met.update(steps)


def _kind_of_read(node: ast.expr, value: Value) -> Dependence:
    reads_out = isinstance(node, ast.Call) and last_name(node.func) in ("item", "equal", "allclose")
    if value.is_tensor or value.valued or reads_out or _sure_tensor(node, value):
        return Dependence.VALUE
    return Dependence.SIZE if value.sized and not (value.seen and value.kind in _NO_NUMBERS) else Dependence.NONE


def _parts(code: Code, node: ast.expr, value: Value) -> list[ast.expr]:
    """What a Python number, truth value or sequence is worked out from."""
    match node:
        case ast.BoolOp() | ast.UnaryOp() | ast.Compare() | ast.BinOp() | ast.Tuple() | ast.List() | ast.Starred():
            return [part for part in children(node) if isinstance(part, ast.expr)]
        case ast.ListComp(elt=item) | ast.GeneratorExp(elt=item):
            return [item]
        case ast.Call(func=ast.Attribute(value=owner, attr="is_integer")):
            return [owner]
        case ast.Call(func=callee, args=arguments) if last_name(callee) in ARITHMETIC:
            return arguments if (code.qualified(callee) or "").partition(".")[0] != "torch" else []
        case ast.Name() if not value.is_tensor and value.kind is not Kind.ARRAY:
            given = [each for each in history(code, node) if each.expression or each.kind == "augment"]
            assigned = [each.value for each in given if each.value]
            stored = [] if value.is_number else stored_into(code, node)
            if value.kind is Kind.SEQUENCE and _is_truth_tested(code, node):  # its items have no say
                assigned, stored = [each for each in assigned if not isinstance(each, (ast.List, ast.Tuple))], []
            return [*assigned, *stored, *_deciding_tests(code, node, assigned)]
    return []


def _is_truth_tested(code: Code, node: ast.expr) -> bool:
    holder = code.parent(node)
    if isinstance(holder, ast.BoolOp):
        return _is_truth_tested(code, holder)
    return getattr(holder, "test", None) is node or isinstance(getattr(holder, "op", None), ast.Not)


def _operands(code: Code, node: ast.expr) -> list[ast.expr]:
    """What any other value may be worked out from."""
    if isinstance(node, ast.Name):
        return [*filter(None, (each.value for each in history(code, node))), *stored_into(code, node)]
    if isinstance(node, ast.Attribute) and node.attr in ("shape", "dtype", "device", "ndim"):
        return []
    parts = [part.value if isinstance(part, ast.keyword) else part for part in children(node)]
    return [part for part in parts if isinstance(part, ast.expr)]


def _deciding_tests(code: Code, name: ast.Name, assigned: list[ast.expr]) -> list[ast.expr]:
    """A flag depends on the test under which it is set."""
    holders = [code.parent(code.statement(value)) for value in assigned if isinstance(value, ast.Constant)]
    return [holder.test for holder in holders if isinstance(holder, ast.If) and not contains(holder, name)]


def _is_about_types(node: ast.expr) -> bool:
    if isinstance(node, ast.Compare):
        words = any(isinstance(getattr(side, "value", None), str) for side in (node.left, *node.comparators))
        return words or all(isinstance(operator, (ast.Is, ast.IsNot)) for operator in node.ops)
    return isinstance(node, ast.Call) and last_name(node.func) in _ABOUT_TYPES


def _sure_tensor(node: ast.expr, value: Value) -> ast.expr | None:
    """What is more than guessed to be a tensor: the node, or the `t` of `t.numpy()`."""
    match node:
        case ast.Call(func=ast.Attribute(value=tensor, attr="numpy")):
            return tensor
    return node if value.is_tensor and (value.proven or value.seen) else None


def _holds_numbers(value: Value) -> bool:
    if value.kind is Kind.SEQUENCE:
        return bool(value.seen.values) if value.seen else value.item().is_number
    return value.is_number or value.kind is Kind.SHAPE
