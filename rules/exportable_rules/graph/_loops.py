"""Reads a loop: which rows it takes, what it collects, and where that is joined into a tensor."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from exportable.authoring import Code, Hole, Kind, Template
from exportable.facts.aliases import is_fresh
from exportable.facts.effects import has_effects
from exportable.syntax.nodes import bind, contains, index_parts, integer, last_name, names_in, same, walk
from exportable_rules.graph._joins import Join, Obstacle, join_of, moved, unreversed, unsupported

LoopNode = ast.For | ast.ListComp | ast.GeneratorExp
LOOPS = (ast.For, ast.ListComp, ast.GeneratorExp)


class Rows(NamedTuple):
    """A tensor of which each turn takes one slice."""

    tensor: ast.expr
    axis: int = 0


@dataclass
class Result:
    """What a loop leaves behind: a list that is joined, a sum, or a tensor that is filled row by row."""

    how: Literal["append", "extend", "add", "write"]
    element: ast.expr
    statement: ast.stmt | None = None
    name: ast.Name | None = None
    joins: list[Join] = field(default_factory=list)
    axis: int = 0
    """Of a write."""
    condition: ast.expr | None = None
    prepends: bool = False
    """The list ends up with the last turn's item first."""
    reversal: ast.stmt | None = None
    """A `reverse()` of the list after the loop."""


class Loop:
    """Raises `Obstacle` for a loop that is not understood."""

    def __init__(self, code: Code, node: LoopNode) -> None:
        self.code, self.node = code, node
        self.counter: ast.AST | None = None
        self.bounds: list[ast.expr] = []
        """Of its `range`, without a leading 0."""
        self.backwards = False
        """It takes the rows, or counts through `bounds`, from the last to the first."""
        self.variables: dict[ast.AST, Rows] = {}
        self.steps: list[ast.stmt] = []
        """The statements of the body that are no result."""
        self.results: list[Result] = []
        self.called: list[ast.stmt] = []
        """Functions that are read as a part of the body."""
        if isinstance(node, ast.For):
            self.header: ast.For | ast.comprehension = node
            self._read_header(node.target, self._forwards(node.iter))
            self._read_body(node)
        else:
            self.header, *others = node.generators
            if others or len(self.header.ifs) > 1:
                raise Obstacle("it has more than one clause")
            self._read_header(self.header.target, self._forwards(self.header.iter))
            self._read_comprehension(node)
        if not code.is_pure(self.header.iter):
            raise unsupported(code, self.header.iter)

    def _forwards(self, iterated: ast.expr) -> ast.expr:
        """What the loop would run through in the usual direction."""
        forwards = unreversed(self.code, iterated)
        match iterated:
            case ast.Call(func, [ast.BinOp(stop, ast.Sub(), ast.Constant(1)), end, step], []):
                if self.code.qualified(func) == "builtins.range" and integer(end) == integer(step) == -1:
                    forwards = ast.copy_location(ast.Call(func, [stop], []), iterated)
        self.backwards = forwards is not None
        return forwards or iterated

    def _read_header(self, target: ast.expr, iterated: ast.expr) -> None:
        code = self.code
        name = code.qualified(iterated.func) if isinstance(iterated, ast.Call) else None
        parts, arguments = getattr(target, "elts", []), getattr(iterated, "args", [])
        plain = isinstance(iterated, ast.Call) and not iterated.keywords and bind(iterated, "abcdefgh") is not None
        if plain and name == "builtins.range" and len(arguments) in (1, 2) and isinstance(target, ast.Name):
            self.counter = target
            self.bounds = arguments[1:] if len(arguments) == 2 and integer(arguments[0]) == 0 else arguments
        elif plain and name == "builtins.enumerate" and len(parts) == 2 and len(arguments) == 1:
            self.counter = parts[0]
            self._read_header(parts[1], arguments[0])
        elif plain and name == "builtins.zip" and len(parts) == len(arguments):
            for part, argument in zip(parts, arguments, strict=True):
                self._read_header(part, argument)
        elif isinstance(target, ast.Name) and (rows := iterated_rows(code, iterated)):
            self.variables[target] = rows
        else:
            raise unsupported(code, iterated)

    def _read_body(self, loop: ast.For) -> None:
        for node in walk(*loop.body):
            if isinstance(node, (ast.Break, ast.Continue, ast.Return, ast.Yield, ast.FunctionDef)):
                raise unsupported(self.code, node)
        if loop.orelse:
            raise Obstacle("it has an `else`")
        for statement in loop.body:
            is_filter = isinstance(statement, ast.If) and len(statement.body) == 1 and not statement.orelse
            if isinstance(statement, ast.If) and is_filter and (result := self._result(statement.body[0])):
                result.condition = statement.test
            elif not (result := self._result(statement)):
                self.steps.append(statement)
                continue
            self.results.append(result)

    def _read_comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> None:
        result = Result("append", node.elt, condition=next(iter(node.generators[0].ifs), None))
        match self.code.parent(node):
            case ast.Assign(targets=[ast.Name() as name]):
                uses = self.code.uses(name)
                if not uses or not all(map(self.code.definition, uses)):
                    raise unsupported(self.code, name)
                result.name, result.joins = name, [join_of(self.code, use) for use in uses]
            case _:
                result.joins = [join_of(self.code, node)]
        self.results.append(result)

    def _result(self, statement: ast.stmt) -> Result | None:
        code = self.code
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name() as name, "append" | "extend" as how), [element])):
                return self._collected(Result(how, element, statement, name))
            case ast.Expr(ast.Call(ast.Attribute(ast.Name() as name, "insert"), [ast.Constant(0), element])):
                return self._collected(Result("append", element, statement, name, prepends=True))
            case ast.AugAssign(ast.Name() as name, ast.Add(), element) if _is_empty_list(self._initial(name)):
                if isinstance(element, ast.List) and len(element.elts) == 1:
                    return self._collected(Result("append", element.elts[0], statement, name))
                return self._collected(Result("extend", element, statement, name))
            case ast.AugAssign(ast.Name() as name, ast.Add(), element) if self._is_accumulator(name, reads=1):
                return Result("add", element, statement, name)
            case ast.Assign([ast.Name() as total], ast.BinOp(ast.Name() as name, ast.Add(), element)):
                if same(total, name) and self._is_accumulator(name, reads=2):
                    return Result("add", element, statement, name)
            case ast.Assign([ast.Subscript(ast.Name() as name) as target], element):
                rows, rest = self.indexed_rows(target) or (None, [])
                initial = self._initial(name)
                if (
                    rows
                    and all(map(is_all, rest))
                    and initial
                    and is_fresh(code, initial)
                    and self._mentions(name) == 1
                ):
                    return Result("write", element, statement, name, axis=rows.axis)
        return None

    def _initial(self, name: ast.Name) -> ast.expr | None:
        """What a name was assigned, once, before the loop."""
        outside = [found for found in self.code.definitions(name) if not self.holds(found.node)]
        return outside[0].expression if len(outside) == 1 else None

    def _mentions(self, name: ast.Name) -> int:
        return sum(isinstance(node, ast.Name) and node.id == name.id for node in walk(self.node))

    def _is_accumulator(self, name: ast.Name, reads: int) -> bool:
        initial = self._initial(name)
        is_own = initial is not None and (isinstance(initial, ast.Constant) or is_fresh(self.code, initial))
        return is_own and self._mentions(name) == reads

    def _collected(self, result: Result) -> Result:
        code, name = self.code, result.name
        assert name is not None
        made = [found.node for found in code.definitions(name) if not self.holds(found.node)]
        if not _is_empty_list(self._initial(name)) or self._mentions(name) > 1 or not isinstance(made[0], ast.Name):
            raise Obstacle(f"`{name.id}` is not just an empty list that it fills")
        around = [holder for holder in code.ancestors(self.node) if isinstance(holder, (ast.For, ast.While))]
        if around and not contains(around[0], made[0]):
            raise Obstacle(f"an outer loop also fills `{name.id}`")
        uses = [use for use in code.uses(made[0]) if use is not name]
        if uses and (turned := _reversal(code, uses[0])) in code.after(code.statement(self.node)):
            uses, result.prepends, result.reversal = uses[1:], not result.prepends, turned
        result.joins = [join_of(code, use) for use in uses]
        return result

    @property
    def is_in_order(self) -> bool:
        """Whether it takes the rows, and hands on its lists, from the first to the last."""
        turned = [each.prepends or each.reversal or any(join.backwards for join in each.joins) for each in self.results]
        return not (self.backwards or any(turned))

    def holds(self, node: ast.AST) -> bool:
        return contains(self.node, node)

    def is_counter(self, node: ast.AST | None) -> bool:
        found = self.code.definition(node) if node else None
        return found is not None and found.node is self.counter

    def varies(self, node: ast.AST) -> bool:
        """Whether an expression reads a name that the loop binds."""
        names = [name for name in walk(node) if isinstance(name, ast.Name)]
        bindings = [found.node for name in names if name.id != "self" for found in self.code.definitions(name)]
        scopes = [self.node, *self.called]
        return any(contains(scope, each) and not contains(node, each) for each in bindings for scope in scopes)

    def indexed_rows(self, node: ast.expr) -> tuple[Rows, list[ast.expr]] | None:
        """The rows that `x[i]` or `x[:, i, 0]` picks from, and the index that is left for one of them."""
        if not isinstance(node, ast.Subscript) or self.varies(node.value):
            return None
        parts = index_parts(node)
        axis = next((place for place, part in enumerate(parts) if not is_all(part)), 0)
        if not may_be_tensor(self.code, node.value):
            return None
        if getattr(parts[0], "value", None) is ... and len(parts) == 2 and self.is_counter(parts[1]):
            rank = self.code.value(node.value).likely_rank
            return (Rows(node.value, rank - 1), []) if rank else None
        return (Rows(node.value, axis), parts[:axis] + parts[axis + 1 :]) if self.is_counter(parts[axis]) else None

    def leading(self, rows: Rows, tensor: Hole | None = None) -> Hole:
        """The rows that the loop takes, along the first axis."""
        whole = moved(tensor or rows.tensor, rows.axis, 0)
        size_of = self.code.value(self.bounds[0]).size_of if len(self.bounds) == 1 else None
        if len(self.bounds) == 2:
            return Template("{whole}[{first}:{stop}]", whole=whole, first=self.bounds[0], stop=self.bounds[1])
        if self.code.value(rows.tensor).weight or (self.bounds and not size_of):
            return Template("{whole}[:{stop}]", whole=whole, stop=self.length())
        return whole

    def length(self) -> Hole:
        if len(self.bounds) == 2:
            return Template("{stop} - {first}", first=self.bounds[0], stop=self.bounds[1])
        if self.bounds:
            counted = self.bounds[0]
            is_len = isinstance(counted, ast.Call) and self.code.qualified(counted.func) == "builtins.len"
            return Template("{x}.shape[0]", x=getattr(counted, "args", [0])[0]) if is_len else counted
        rows = min(self.variables.values(), key=lambda each: self.code.value(each.tensor).weight)
        return Template("{x}.shape[{axis}]", x=rows.tensor, axis=rows.axis)

    def statements(self) -> list[ast.stmt]:
        """The statements from the loop to the last one that joins one of its lists."""
        code, first = self.code, self.code.statement(self.node)
        calls = [join.call for result in self.results for join in result.joins]
        block = [first, *code.after(first)]
        places = [next((at for at, each in enumerate(block) if contains(each, call)), None) for call in calls]
        if None in places:
            raise Obstacle("its list is joined outside the block that holds it")
        return block[: max(filter(None, places), default=0) + 1]

    def require_inputs_unchanged(self) -> None:
        """Raise `Obstacle` if what the loop reads changes before its lists are joined, where the work moves to."""
        lists = {result.name.id for result in self.results if result.name}
        for statement in self.statements()[1:-1]:
            stored = {n.id for n in walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
            if (stored - lists) & names_in(self.node) or has_effects(statement):
                raise unsupported(self.code, statement)

    def outliving(self) -> list[ast.Name]:
        """The stores of the loop that are read after it, its results aside."""
        results = {result.name.id for result in self.results if result.name}
        stores = [node for node in walk(self.node) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
        return [s for s in stores if s.id not in results and not all(map(self.holds, self.code.uses(s)))]


def _reversal(code: Code, items: ast.Name) -> ast.stmt | None:
    match statement := code.statement(items):
        case ast.Expr(ast.Call(ast.Attribute(owner, "reverse"), [], [])) if owner is items:
            return statement
    return None


def length_varies(code: Code, iterated: ast.expr) -> bool | None:
    """Whether the number of turns follows the input. None where it follows a size that no run has shown to vary."""
    if not code.watched and code.is_part_of_model(iterated):
        return False
    name = code.qualified(iterated.func) if isinstance(iterated, ast.Call) else None
    if isinstance(iterated, ast.Call) and name == "builtins.range":
        bounds = [code.value(bound) for bound in iterated.args]
        answers = [bound.dynamic for bound in bounds if bound.sized or bound.valued]
    elif isinstance(iterated, ast.Call) and name in ("builtins.zip", "builtins.enumerate"):
        answers = [length_varies(code, argument) for argument in iterated.args]
    elif forwards := unreversed(code, iterated):
        return length_varies(code, forwards)
    elif split := split_behind(code, iterated):
        return length_varies(code, split)
    else:
        rows = _split_rows(code, iterated) or iterated_rows(code, iterated)
        value = code.value(rows.tensor) if rows else None
        if rows is None or value is None or not value.is_tensor or value.weight:
            return False
        return None if value.seen is None else rows.axis in value.seen.dynamic_axes
    return True if True in answers else None if None in answers else False


def split_behind(code: Code, pieces: ast.expr) -> ast.expr | None:
    """The `x.split(...)`, `x.unbind()` or `x.tolist()` that a name stands for, where nothing else reads that name."""
    found = code.definition(pieces)
    if not found or not found.expression or not isinstance(found.node, ast.Name) or code.uses(found.node) != [pieces]:
        return None
    is_split = code.is_torch_call(found.expression, "split", "unbind", "tolist")
    return found.expression if is_split and code.unchanged(found.expression, pieces) else None


def _split_rows(code: Code, iterated: ast.expr) -> Rows | None:
    """The axis that `x.split(size, axis)` cuts into pieces of one size."""
    if not isinstance(iterated, ast.Call) or not code.is_torch_call(iterated, "split"):
        return None
    given = code.arguments(iterated, "input", "size", "dim") or {}
    axis = code.integer(given["dim"]) if "dim" in given else 0
    if axis is None or "size" not in given or not code.value(given["size"]).is_number:
        return None
    rank = code.value(given["input"]).likely_rank
    return Rows(given["input"], axis % rank if rank else axis)


def copies(code: Code, node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    """The item and the count of `[item] * count` or `[item for _ in range(count)]`."""
    match node:
        case ast.BinOp(ast.List([item]) | ast.Tuple([item]), ast.Mult(), count):
            return None if isinstance(item, ast.Starred) else (item, count)
        case ast.BinOp(count, ast.Mult(), ast.List([item]) | ast.Tuple([item])):
            return None if isinstance(item, ast.Starred) else (item, count)
        case ast.ListComp(item, [ast.comprehension(ast.Name(name), ast.Call(func, [count]), [])]):
            if code.qualified(func) == "builtins.range" and name not in names_in(item) and code.is_pure(item):
                return item, count
    return None


def iterated_rows(code: Code, iterated: ast.expr) -> Rows | None:
    """What iterating over a tensor, its `unbind` or its `tolist` runs through."""
    if isinstance(iterated, ast.Call) and code.is_torch_call(iterated, "unbind", "tolist"):
        given = code.arguments(iterated, "input", "dim")
        axis = code.integer(given["dim"]) if given and "dim" in given else 0
        if not given or axis is None:
            return None
        axis += (axis < 0 and code.value(given["input"]).likely_rank) or 0
        return Rows(given["input"], axis) if axis >= 0 else None
    if isinstance(iterated, ast.Call) and (code.qualified(iterated.func) or "").startswith("builtins."):
        return None
    return Rows(iterated) if may_be_tensor(code, iterated) else None


def may_be_tensor(code: Code, node: ast.expr) -> bool:
    # The value of a list includes that of all that is appended to it, which takes long to work out.
    definitions = code.definitions(node) if isinstance(node, ast.Name) else []
    if definitions and all(isinstance(each.expression, (ast.List, ast.ListComp)) for each in definitions):
        return False
    return code.value(node).kind in (Kind.TENSOR, Kind.UNKNOWN)


def unused_name(code: Code, name: str) -> str:
    """A name like this one that the file does not use, for a new function or its parameter."""
    words = set(re.findall(r"\w+", code.source.text))
    return next(each for each in (name, *(f"{name}_{number}" for number in range(2, len(words)))) if each not in words)


def is_all(part: ast.expr) -> bool:
    return isinstance(part, ast.Slice) and not (part.lower or part.upper or part.step)


def _is_empty_list(node: ast.expr | None) -> bool:
    if isinstance(node, ast.Call):
        return last_name(node.func) == "list" and not node.args
    return isinstance(node, ast.List) and not node.elts
