"""Runs the model with a hook around each operand of one statement, and keeps what the operands were."""

from __future__ import annotations

import ast
import builtins
import collections
import contextlib
import copy
from typing import Any, Iterator, List, Sequence

import torch

from ...model import scripted, trees
from ...model.call import ExportCall
from ...model.guard import Guard
from ...model.state import Snapshot
from ...protocol.verdicts import Line
from ...system import overlay
from ...system.swapping import live_functions, paired
from .operations import Operation, operations_in, statement_at

_HOOK = "__exportable_keep__"
_MOST_TURNS = 6
"""Of a statement that runs several times in one call of the model, as in a loop or a layer that is used twice."""

Sample = List[Any]
"""The value of each of an operation's holes."""
Samples = List[Sample]
"""One turn of an operation, on each probe. They differ only in sizes, numbers and values."""


def record(call: ExportCall, probes: Sequence[list[torch.Tensor]], line: Line) -> list[tuple[Operation, list[Samples]]]:
    """Each operation on a line, with its turns that differ in types or ranks. The first probe is the example."""
    path, number = line
    statement = statement_at(ast.parse(overlay.source_of(path)), number)
    if statement is None:
        return []
    operations = operations_in(statement)
    runs: list[dict[int, list[Any]]] = []
    operands = {id(node) for operation in operations for node in operation.holes}

    def keep(operand: int, value: Any) -> Any:
        if len(runs[-1][operand]) < _MOST_TURNS:
            runs[-1][operand].append(trees.map_leaves(value, lambda leaf: leaf))  # a list may change later
        return value

    snapshot = Snapshot(call.model)
    with _hooked(path, statement, operands, keep), scripted.transparent(), Guard().installed() as guard:
        guard.on = True
        for tensors in probes:
            runs.append(collections.defaultdict(list))
            with contextlib.suppress(Exception):  # what ran until then is of use all the same
                call.run(tensors)
            snapshot.restore()
    return [(operation, _turns(operation, runs)) for operation in operations]


def _turns(operation: Operation, runs: list[dict[int, list[Any]]]) -> list[Samples]:
    by_probe = [[list(values) for values in zip(*(run[id(node)] for node in operation.holes))] for run in runs]
    turns: dict[str, Samples] = {}
    for turn, example in enumerate(by_probe[0]):
        samples = [each[turn] for each in by_probe if turn < len(each) and _outline(each[turn]) == _outline(example)]
        turns.setdefault(_outline(example), samples)
    return list(turns.values())


def _outline(value: Any) -> str:
    """The containers, types and ranks in a value."""
    if isinstance(value, torch.Tensor):
        return f"{value.dtype}/{value.dim()}"
    return f"{type(value).__name__}({', '.join(map(_outline, trees.children(value)))})"


@contextlib.contextmanager
def _hooked(path: str, statement: ast.stmt, operands: set[int], keep: Any) -> Iterator[None]:
    """In the block, the file's functions hand each of these nodes' values to `keep`, with the node's id."""
    with contextlib.ExitStack() as undo:
        setattr(builtins, _HOOK, keep)
        undo.callback(delattr, builtins, _HOOK)
        for filename, functions in live_functions({path}).items():
            tree = ast.parse(overlay.source_of(path))
            plain = compile(tree, filename, "exec", dont_inherit=True)
            hooked_statement = statement_at(tree, statement.lineno)
            assert hooked_statement is not None
            ids = {new: id(old) for new, old in zip(ast.walk(hooked_statement), ast.walk(statement))}
            _Hooks({node: number for node, number in ids.items() if number in operands}).visit(hooked_statement)
            codes = dict(paired(plain, compile(ast.fix_missing_locations(tree), filename, "exec", dont_inherit=True)))
            for function in functions:
                undo.callback(setattr, function, "__code__", function.__code__)
                function.__code__ = codes.get(function.__code__, function.__code__)
        yield


class _Hooks(ast.NodeTransformer):
    def __init__(self, numbers: dict[ast.AST, int]) -> None:
        self._numbers = numbers

    def visit(self, node: ast.AST) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node, ast.AugAssign) and node.target in self._numbers:
            # The `x` of `x += y` cannot be wrapped where it stands, so this becomes `x += (keep(x), y)[1]`.
            reading: Any = copy.copy(node.target)
            reading.ctx = ast.Load()
            both: Any = ast.parse("(0, 0)[1]", mode="eval").body
            both.value.elts = [_kept(self._numbers[node.target], reading), node.value]
            node.value = ast.copy_location(both, node.value)
        if node in self._numbers and isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return _kept(self._numbers[node], node)
        return node


def _kept(number: int, node: Any) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(_HOOK, ast.Load()), [ast.Constant(number), node], []), node)
