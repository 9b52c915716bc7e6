"""The fix for any other loop, a recurrence above all: its body becomes a function, and the graph loops over that."""

from __future__ import annotations

import ast

from exportable.authoring import (
    TRACING,
    After,
    Code,
    Edit,
    Edited,
    Fresh,
    Helper,
    Hole,
    Kind,
    Replace,
    Template,
    always,
    block,
    during_export,
)
from exportable.facts.effects import mutates
from exportable.syntax.nodes import contains, dotted, end, last_name, leaves, parameters, root, start, walk
from exportable_rules.graph._joins import Obstacle, joined, moved, unsupported
from exportable_rules.graph._loops import Loop, is_all, unused_name
from exportable_rules.neighbours import runs

ASSUMPTION = "every turn runs the same operations on tensors of the same shapes, and that there is at least one"


def is_scanned(code: Code, loop: ast.AST) -> bool:
    """Whether an export runs a loop of the graph in place of this one, by an earlier fix for the same exporter."""
    general = ("_scripted_loop",) if code.exporter == "torchscript" else ("_while_loop", "_loop", "_growing_loop")
    helpers = (_helper(code).name, *general)
    earlier = code.before(code.statement(loop))
    others = [each for each in code.ancestors(loop) if isinstance(each, ast.If) and start(loop) > end(each.body[-1])]
    returning = [each for each in earlier if isinstance(each, ast.If) and leaves(each.body)]
    arms = [each.body for each in (*others, *returning)]
    return any((last_name(node) or "").startswith(helpers) for arm in arms for node in walk(*arm))


def _helper(code: Code) -> Helper:
    return Helper("loops", "_trace_loop" if code.exporter == "torchscript" else "_scan")


def scanned(loop: Loop) -> list[Edit]:
    code = loop.code
    function = code.function(loop.node)
    if function is None or code.function(function):
        raise Obstacle("it is in a nested function")
    step = _Step(loop)
    is_method = next(iter(parameters(function.args)), None) == "self"
    anchor = function if is_method else [function, *code.ancestors(function)][-2]
    shared = [name for name in step.shared if not (is_method and name == "self")]
    name = unused_name(code, f"_{function.name.strip('_')}_step")
    signature: list[Hole] = [*(["self"] if is_method else []), *step.state, *step.rows, *shared]
    lines = {f"line{at}": Edited(each, *step.edits(each)) for at, each in enumerate(loop.steps)}
    given: list[Hole] = [*step.state, *(step.edited(result.element) for result in loop.results)]
    definition = "\n" * (1 if is_method else 2) + "def {name}({signature}):\n"
    definition += "".join(f"    {{{line}}}\n" for line in lines) + "    return [{given}]"
    assert isinstance(anchor, ast.stmt)
    return [
        _call(loop, step, ("self." if is_method else "") + name, shared),
        always(After(anchor, definition, name=name, signature=signature, given=given, **lines)),
    ]


def _call(loop: Loop, step: _Step, name: str, shared: list[str]) -> Edit:
    code, statements = loop.code, loop.statements()
    targets: list[Hole] = [*step.state]
    afterwards: list[Hole] = []
    joins = []
    for result in loop.results:
        own = result.name.id if result.name else "rows"
        stacked: Hole = own if result.name and result.joins else Fresh(f"{own}_steps")
        targets.append(stacked)
        rank = code.value(result.element).likely_rank
        for join in result.joins:
            items = _flipped(stacked, result.prepends != join.backwards)
            joins.append(Replace(join.call, "{new}", new=joined(code, items, join, rank)))
        if result.how == "add":
            afterwards.append(Template("{own} = {own} + {x}.sum(0)", own=own, x=stacked))
        elif result.how == "write":
            written = moved(_flipped(stacked, loop.backwards), 0, result.axis)
            afterwards.append(Template("{own} = {x}.type_as({own})", own=own, x=written))
    later = statements[1:] if isinstance(loop.node, ast.For) or len(statements) > 1 else statements
    for run in runs(code, (each for each in later if all(each is not result.reversal for result in loop.results))):
        afterwards.append(Edited(run, *(join for join in joins if any(contains(each, join.target) for each in run))))
    rows = [_flipped(each, loop.backwards) for each in step.rows.values()]
    arguments: list[Hole] = [name, f"[{', '.join(step.state)}]", Template("[{rows}]", rows=rows), *shared]
    text = "{targets} = {scan}({arguments})" if len(targets) > 1 else "[{targets}] = {scan}({arguments})"
    call = Template(text, targets=targets, scan=_helper(code), arguments=arguments)
    edit = Replace(statements, block([call, *afterwards]))
    # TorchScript could not compile a function that is passed along.
    if code.exporter == "torchscript":
        return during_export(edit, TRACING, scripts=False)
    is_symbolic = Template("isinstance({length}, {torch}.SymInt)", length=loop.length())
    return during_export(edit, scripts=False, test=is_symbolic)


def _flipped(rows: Hole, backwards: bool) -> Hole:
    return Template("{rows}.flip(0)", rows=rows) if backwards else rows


class _Step:
    """One turn as a function: of the state, of one row of each tensor, and of what all turns share."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._code = loop, loop.code
        self._parts: list[ast.AST] = [*loop.steps, *(result.element for result in loop.results)]
        self._edits: list[Replace] = []
        self.rows: dict[str, Hole] = {str(dotted(name)): loop.leading(rows) for name, rows in loop.variables.items()}
        self.state: list[str] = []
        self.shared: list[str] = []
        self._require_plain()
        self._read_names(self._take_rows())
        if not self.rows:
            self._take_counter()
        for store in loop.outliving():
            if store.id not in self.state:
                raise Obstacle(f"`{store.id}` is read after it")
        if not self.state and not loop.results:
            raise Obstacle("it collects nothing")

    def edits(self, part: ast.AST) -> list[Replace]:
        return [edit for edit in self._edits if contains(part, edit.target)]

    def edited(self, node: ast.expr) -> Hole:
        whole = [edit.template for edit in self._edits if edit.target is node]
        return whole[0] if whole else Edited(node, *self.edits(node))

    def _require_plain(self) -> None:
        loop, code = self._loop, self._code
        for result in loop.results:
            if result.condition or result.how == "extend":
                raise Obstacle("its turns give different numbers of rows")
            later = [step for step in loop.steps if result.statement and start(step) > start(result.statement)]
            if _rebinds(later, result.element):
                raise Obstacle(f"`{code.text(result.element)[:60]}` changes after it is collected")
        for node in walk(*self._parts):
            if isinstance(node, (ast.If, ast.IfExp, ast.While)) and loop.varies(node.test):
                raise Obstacle(f"`{code.text(node.test)[:60]}` differs between its turns")
            if isinstance(node, ast.Slice) and loop.varies(node) and any(map(loop.is_counter, walk(node))):
                raise Obstacle(f"`{code.text(node)[:60]}` gives each turn a slice that moves or grows")
            is_store = isinstance(node, (ast.Subscript, ast.Attribute)) and isinstance(node.ctx, ast.Store)
            changes = isinstance(node, ast.Attribute) and mutates(node.attr)
            if (is_store or changes) and not ((name := root(getattr(node, "value"))) and loop.varies(name)):  # noqa: B009
                raise unsupported(code, code.statement(node))

    def _take_rows(self) -> set[ast.AST]:
        """Gives each `x[:, t]` a parameter. Returns the nodes that this takes out of the body."""
        taken: set[ast.AST] = set()
        names: dict[tuple[str, int], str] = {}
        for node in sorted((each for each in walk(*self._parts) if isinstance(each, ast.Subscript)), key=start):
            found = self._loop.indexed_rows(node) if node not in taken else None
            if not found or any(map(self._loop.varies, found[1])):
                continue
            rows, rest = found
            key = self._code.text(rows.tensor), rows.axis
            if key not in names:
                names[key] = unused_name(
                    self._code, f"{last_name(rows.tensor) or 'row'}_{dotted(self._loop.counter or node)}"
                )
                if names[key] in self.rows:
                    names[key] += "_"
                self.rows[names[key]] = self._loop.leading(rows)
            text = "{row}" if all(map(is_all, rest)) else "{row}[{rest}]"
            self._edits.append(Replace(node, text, row=names[key], rest=rest))
            taken |= set(walk(node)) - set(walk(*rest))
        return taken

    def _take_counter(self) -> None:
        loop = self._loop
        bounds = loop.bounds if len(loop.bounds) == 2 else loop.length()
        self.rows[str(dotted(loop.counter or loop.node))] = Template("{torch}.arange({bounds})", bounds=bounds)

    def _read_names(self, taken: set[ast.AST]) -> None:
        loop, code = self._loop, self._code
        for name in sorted((node for node in walk(*self._parts) if isinstance(node, ast.Name)), key=start):
            is_read = isinstance(name.ctx, ast.Load) or isinstance(code.parent(name), ast.AugAssign)
            if name in taken or not is_read or name.id in (*self.rows, *self.state, *self.shared):
                continue
            inside = [loop.holds(found.node) for found in code.definitions(name)]
            if loop.is_counter(name):
                for holder in code.ancestors(name):
                    if isinstance(holder, ast.Subscript) and not code.value(holder).is_tensor:
                        raise unsupported(code, holder)
                self._take_counter()
            elif any(inside) and not all(inside):
                self._require_tensor(name)
                self.state.append(name.id)
            elif inside and not any(inside):
                self.shared.append(name.id)

    def _require_tensor(self, name: ast.Name) -> None:
        firsts = [found.expression for found in self._code.definitions(name) if not self._loop.holds(found.node)]
        values = [self._code.value(each) for each in (name, *firsts) if each]
        seen = self._code.seen(name)
        if any(value.kind not in (Kind.TENSOR, Kind.UNKNOWN) for value in values) or (seen and len(seen.types) > 1):
            raise Obstacle(f"`{name.id}` does not start as one tensor")


def _rebinds(steps: list[ast.stmt], node: ast.expr) -> bool:
    stored = {each.id for each in walk(*steps) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    return any(isinstance(each, ast.Name) and each.id in stored for each in walk(node))
