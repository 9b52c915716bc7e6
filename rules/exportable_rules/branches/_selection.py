"""The general cure for a branch: an export works out both arms, and the graph picks one.

    if x.max() > 1:                 if exporting:
        x = x / 255         ->          x = torch.where(x.max() > 1, x / 255, x)
                                    elif x.max() > 1:
                                        x = x / 255

`_Selector` goes through each arm in turn (`_work_out`), and gives its variables new names so that the arms do not
disturb each other. For each variable that later code reads, it then writes a choice between the two values (`_choose`).
"""

import ast
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from exportable.authoring import (
    Before,
    Edit,
    Edited,
    Fix,
    Fresh,
    Helper,
    Hole,
    Kind,
    Replace,
    Template,
    always,
    assumed,
    block,
    during_export,
    safe,
)
from exportable.facts.branches.fork import Fork, binds, is_aside, stored
from exportable.facts.branches.identity import fills_up
from exportable.facts.branches.sharing import later_write_would_notice_a_copy
from exportable.facts.branches.speculation import derived, fails_when_empty, is_plain_arithmetic, is_scalar, needs_room
from exportable.facts.dependence import Dependence, dependence
from exportable.facts.effects import has_effects, mutates
from exportable.facts.sizes.terms import ZERO
from exportable.syntax.nodes import EXITS, called, dotted, leaves, names_in, same, walk
from exportable_rules.branches._conditions import condition_of, fixed_conditions, forced, graph_condition, is_traced

SELECT = Helper("select_tensor", "_select")
SELECT_SIZE = Helper("select_size", "_select_size")
SELECT_FLOAT = Helper("select_float", "_select_float")
_LONGEST_ARM = 8  # statements; a longer one is not worth a second copy
_NO_END = "2147483647"
_RESULT = "return"
SHORTCUT = Helper("shortcut", "_shortcut_or")
NO_LATER_WRITE = "no later write in place has to reach both the result and the tensor that it was made from"


class _Unselectable(Exception):
    pass


class _ArmValue(NamedTuple):
    """What an arm gives one variable: how to spell it, and an expression that tells what it is."""

    spelled: Hole
    like: ast.expr | None = None
    """None for the variable's earlier value."""


def selections(fork: Fork) -> list[Fix]:
    """The fixes that choose in the graph, shortest first. Empty where the arms do more than give values."""
    arms = ast.Module([*fork.arm(True), *fork.arm(False)], [])
    if not fork.is_editable or fails_when_empty(fork.code, arms) or needs_room(arms):
        return []
    fixes = []
    for trusts_run in (True, False) if fork.code.watched else (False,):
        ways = []
        for attempt in (_Selector.fix, _Selector.fix_at_last_return):
            with suppress(_Unselectable):
                ways.append(attempt(_Selector(fork, trusts_run=trusts_run)))
        # Choosing at the last return copies nothing.
        fixes += ways[:1] if ways and ways[0].safe else ways[-1:]
    is_told = any(fix.safe for fix in fixes) and later_write_would_notice_a_copy(fork)
    return [replace(fix, assumes=fix.assumes or NO_LATER_WRITE) if is_told else fix for fix in dict.fromkeys(fixes)]


def with_export_arm(fork: Fork, lines: Sequence[Hole], *conditions: Hole, scripts: bool = True) -> Edit:
    """During export, run these statements, or for a conditional expression this one value, in place of the branch."""
    node = fork.node
    always_leaves = isinstance(node, ast.If) and leaves(fork.arm(True)) and leaves(fork.arm(False))
    edit: Edit
    if always_leaves and not fork.code.is_elif(fork.code.statement(node)):
        edit = Before(node, block(lines))
    else:
        edit = Replace(node, block(lines))
    return during_export(edit, *fixed_conditions(fork), *conditions, scripts=scripts)


@dataclass
class _Selector:
    fork: Fork
    lines: list[Hole] = field(default_factory=list)
    """The statements that an export runs."""
    proven: bool = True
    """Both arms run for every input, and give one rank."""
    only_numbers: bool = True
    targets: dict[str, ast.expr] = field(default_factory=dict)
    reads_own_results: bool = False
    """The variables must be assigned at once, since the value of one reads another."""
    keeps_checks: bool = True
    """No check or message of the original was left out."""
    depth: int = 0
    trusts_run: bool = False
    """Take the arms' shapes to agree unless a run showed otherwise, which spares the helper for any two shapes."""
    assumes: str = "each arm can run on every input"

    def fix(self) -> Fix:
        fork, node = self.fork, self.fork.node
        results = self._results()
        names, values = list(results), [outcome.spelled for outcome in results.values()]
        if isinstance(node, ast.IfExp):
            self.lines += values
        elif names == [_RESULT]:
            self.lines.append(Template("return {value}", value=values[0]))
        elif self.reads_own_results:
            self.lines.append(Template("{names} = {values}", names=[self.targets[n] for n in names], values=values))
        else:
            self.lines += [
                Template("{name} = {value}", name=self.targets[name], value=value)
                for name, value in zip(names, values, strict=True)
            ]
        edit = self._in_place() if self.keeps_checks and not fixed_conditions(fork) else None
        edit = edit or with_export_arm(fork, self.lines)
        if self.proven and not fork.has_unproven_messages:
            return safe("Choose in the graph", edit)
        return self._assumed(edit)

    def _assumed(self, *edits: Edit) -> Fix:
        return assumed("Work out both arms and choose in the graph", self.assumes, *edits)

    def fix_at_last_return(self) -> Fix:
        """The fix for an early return above more code than can be copied: the export goes on and chooses at the end."""
        fork, code = self.fork, self.fork.code
        match fork.arm(True), fork.arm(False):
            case [ast.Return(value=ast.expr() as early)], [*rest, ast.Return(value=ast.expr() as late) as last] if rest:
                pass
            case _:
                raise _Unselectable
        if not all(code.is_pure(part) and code.unchanged(part, last) for part in (fork.test, early)):
            raise _Unselectable
        for part in walk(*rest):
            changed = getattr(part, "target", None) if isinstance(part, ast.AugAssign) else None
            if isinstance(part, (ast.Subscript, ast.Attribute)):
                changed = part if isinstance(part.ctx, ast.Store) or mutates(getattr(part, "attr", "")) else None
            if isinstance(part, ast.Return) or (changed and any(map(fork.is_bound, names_in(changed)))):
                raise _Unselectable
        if fixed_conditions(fork) or isinstance(late, ast.Tuple) or isinstance(early, ast.Tuple):
            raise _Unselectable
        condition, swapped = self._condition()
        result: Hole = late if isinstance(late, ast.Name) else Fresh("result")
        outcomes = [_ArmValue(early, early), _ArmValue(result, late)]
        self.proven = False
        chosen = self._choose(condition, *(reversed(outcomes) if swapped else outcomes))
        edits = [*forced(fork, False), Replace(late, "{chosen}", chosen=chosen)]
        if result is not late:
            edits.append(always(Before(last, "{result} = {late}", result=result, late=late)))
            edits.append(always(Replace(late, "{result}", result=result)))
        return self._assumed(*edits)

    def _results(self) -> dict[str, _ArmValue]:
        """What the branch gives each variable, once `lines` have run."""
        fork = self.fork
        if any(len(arm) > _LONGEST_ARM for arm in self._arms(fork)):
            raise _Unselectable
        condition, swapped = self._condition()
        outcomes = [self._work_out(arm, suffix) for arm, suffix in zip(self._arms(fork), ("if", "else"), strict=True)]
        names = list(dict.fromkeys(name for outcome in outcomes for name in outcome))
        if not names or (_RESULT in names and not all(_RESULT in outcome for outcome in outcomes)):
            raise _Unselectable
        if len(names) > 1:
            taken = Fresh(f"taken{self.depth or ''}")
            self.lines.append(Template("{name} = {value}", name=taken, value=condition))
            condition = taken
        self.reads_own_results |= _reads_own_results(outcomes, names)
        results = {}
        for name in names:
            first, second = (outcome.get(name) or _ArmValue(self.targets[name]) for outcome in outcomes)
            chosen = self._choose(condition, *((second, first) if swapped else (first, second)))
            results[name] = _ArmValue(chosen, first.like or second.like)
        return results

    def _chained(self, node: ast.If) -> dict[str, _ArmValue]:
        """An `elif`, or the next of several early returns."""
        inner = _Selector(Fork(self.fork.code, node), self.lines, targets=self.targets, depth=self.depth + 1)
        if fixed_conditions(inner.fork) or not inner.fork.is_editable:
            raise _Unselectable
        results = inner._results()
        self.proven &= inner.proven
        self.keeps_checks &= inner.keeps_checks
        self.only_numbers &= inner.only_numbers
        self.reads_own_results |= len(results) > 1
        return results

    def _in_place(self) -> Edit | None:
        """A choice between two numbers costs nothing outside export, so it needs no second copy."""
        fork, node = self.fork, self.fork.node
        if not (self.proven and self.only_numbers and len(self.lines) == 1 and fork.dependence is Dependence.SIZE):
            return None
        if isinstance(node, ast.If) and (fork.code.is_elif(node) or leaves(node.body) or leaves(node.orelse)):
            return None
        protected = any(isinstance(part, (ast.BoolOp, ast.Subscript)) for part in walk(fork.test))
        if any(called(part) == "len" for part in walk(fork.test)):  # of what may be a list outside export
            return None
        if protected and not is_plain_arithmetic(fork.code, fork.test, fork.test):
            return None
        return always(Replace(node, "{line}", line=self.lines[0]))

    @staticmethod
    def _arms(fork: Fork) -> list[list[ast.stmt]]:
        return [fork.arm(True), fork.arm(False)]

    def _condition(self) -> tuple[Hole, bool]:
        if (condition := graph_condition(self.fork)) is None:
            raise _Unselectable
        return condition

    def _work_out(self, arm: Sequence[ast.stmt], suffix: str) -> dict[str, _ArmValue]:
        """Add the statements that an arm needs, with its variables renamed. Returns what it leaves behind."""
        fork, code = self.fork, self.fork.code
        outcomes: dict[str, _ArmValue] = {}
        renamed: dict[str, Hole] = {}

        def copy(node: ast.expr | ast.stmt) -> Hole:
            if isinstance(node, ast.Name):
                return renamed.get(node.id, node)
            names = [part for part in walk(node) if isinstance(part, ast.Name) and part.id in renamed]
            return Edited(node, *(Replace(name, "{it}", it=renamed[name.id]) for name in names)) if names else node

        def rename(target: ast.Name, like: ast.expr) -> Hole:
            is_result = self._is_result(target.id)
            if is_result or fork.is_bound(target.id) is not False:
                renamed[target.id] = Fresh(f"{target.id}_{suffix}{self.depth or ''}")
            if is_result:
                self.targets[target.id] = target
                outcomes[target.id] = _ArmValue(renamed[target.id], like)
            return renamed.get(target.id, target)

        for position, statement in enumerate(arm):
            later = arm[position + 1 :]
            if has_effects(statement):
                raise _Unselectable
            match statement:
                case ast.Pass():
                    pass
                # assert h > 0, or print(h)
                case ast.Assert() | ast.If() | ast.Expr() if is_aside(statement, code):
                    self.keeps_checks = False
                # return x * 2
                case ast.Return(value=ast.expr() as value):
                    return {_RESULT: _ArmValue(copy(value), value)}
                # x = x * 2, x *= 2, sizes[0] = h, or self.mask = mask
                case ast.Assign(targets=[target], value=value) | ast.AugAssign(target=target, value=value) if (
                    not isinstance(target, (ast.Tuple, ast.List))
                ):
                    spelled = copy(value)
                    if isinstance(statement, ast.AugAssign):
                        symbol = ast.unparse(ast.BinOp(ast.Name("a"), statement.op, ast.Name("b"))).split()[1]
                        spelled = Template(f"{{a}} {symbol} {{b}}", a=copy(target), b=spelled)
                        value = ast.copy_location(ast.BinOp(target, statement.op, value), statement)
                        self.proven &= code.value(target).is_number  # a tensor is changed for its other names too
                    text = ast.unparse(target)
                    is_last = not any(ast.unparse(part) == text for part in walk(*later) if type(part) is type(target))
                    if not isinstance(target, ast.Name):
                        if not (is_last and self._is_entry(target)):
                            raise _Unselectable
                    elif not (is_last and self._is_result(text) and not stored(later) & names_in(value)):
                        self.proven &= is_scalar(code, value) and code.is_pure(value)
                        self.lines.append(Template("{name} = {value}", value=spelled, name=rename(target, value)))
                        continue
                    self.targets[text] = target
                    outcomes[text] = _ArmValue(spelled, value)
                # a, b = x.chunk(2)
                case ast.Assign(targets=[ast.Tuple(elts=elements)], value=value) if all(
                    isinstance(element, ast.Name) for element in elements
                ):
                    spelled, self.proven = copy(value), False
                    names = [rename(element, element) for element in elements if isinstance(element, ast.Name)]
                    self.lines.append(
                        Template(
                            "{names}, = {value}" if len(names) == 1 else "{names} = {value}", names=names, value=spelled
                        )
                    )
                # elif x.min() < 0: ...
                case ast.If(test=test) if (
                    position == 0 and dependence(code, test) and (not later or leaves(statement.body))
                ):
                    return self._chained(statement)
                # if self.scale: x = x * 2
                case ast.If() if not any(isinstance(part, EXITS) or _stores_outside(part) for part in walk(statement)):
                    self.proven = False
                    for part in walk(statement):
                        if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store) and part.id not in renamed:
                            name = rename(part, part)
                            if fork.is_bound(part.id):
                                self.lines.append(Template("{name} = {old}", name=name, old=part.id))
                    self.lines.append(copy(statement))
                case _:
                    raise _Unselectable
        return outcomes

    def _is_result(self, name: str) -> bool:
        """Read afterwards, and so to be chosen. One that only one arm can bind is simply left bound."""
        fork = self.fork
        in_both = all(binds(arm, name) for arm in self._arms(fork))
        if not fork.is_read_later(name):
            return False
        if not in_both and fork.is_bound(name) is None:
            raise _Unselectable
        return in_both or bool(fork.is_bound(name))

    def _is_entry(self, target: ast.expr) -> bool:
        """A list's entry, or an attribute that this call always sets, so that it carries nothing over."""
        code = self.fork.code
        if isinstance(target, ast.Subscript):
            return code.value(target.value).kind is Kind.SEQUENCE and not isinstance(target.slice, ast.Slice)
        if dotted(target) is None:
            return False
        assignments = [each for each in code.dominators(self.fork.node) if isinstance(each, ast.Assign)]
        is_reset = any(same(part, target) for each in assignments for part in walk(*each.targets))
        in_both = all(any(same(part, target) for part in walk(*arm)) for arm in self._arms(self.fork))
        return is_reset or in_both

    def _choose(self, condition: Hole, first: _ArmValue, second: _ArmValue) -> Hole:
        code = self.fork.code
        likes = [outcome.like for outcome in (first, second) if outcome.like is not None]
        # return a, b   ->   return _select(test, a, c), _select(test, b, d)
        if displays := [like for like in likes if isinstance(like, (ast.Tuple, ast.List))]:
            length = len(displays[0].elts)
            self.proven &= len(displays) == 2 and type(displays[0]) is type(displays[1])
            pairs = zip(_elements(first, length), _elements(second, length), strict=True)
            text = "[{items}]" if isinstance(displays[0], ast.List) else "({items},)" if length == 1 else "({items})"
            return Template(text, items=[self._choose(condition, *pair) for pair in pairs])
        if len(likes) == 2 and ast.dump(likes[0]) == ast.dump(likes[1]) and isinstance(likes[0], ast.Constant):
            return first.spelled
        kinds = {self._kind(like) for like in likes}
        if Kind.NONE in kinds and any(isinstance(like, ast.UnaryOp) for like in likes):  # the end of a slice
            self.proven, kinds = False, {Kind.INT}
            first, second = (o if isinstance(o.like, ast.UnaryOp) else _ArmValue(_NO_END) for o in (first, second))
        known = kinds - {Kind.UNKNOWN}
        chooser: Hole
        # pad = 1 if h % 2 else 0   ->   _select_size(h % 2 != 0, 1, 0)
        if known and known <= {Kind.INT, Kind.FLOAT, Kind.NUMBER}:
            self.proven &= all(is_plain_arithmetic(code, like, self.fork.test) for like in likes)
            if wrapped := self._as_remainder(first, second):
                return wrapped
            chooser = SELECT_FLOAT if Kind.FLOAT in known else SELECT_SIZE
        # x = x[:, :8] if w > 8 else x   ->   _select(w > 8, x[:, :8], x)
        elif known == {Kind.TENSOR}:
            return self._choose_tensor(condition, first, second)
        # y = x.mean() if x.any() else 0.0   ->   torch.where(x.any(), x.mean(), 0.0)
        elif Kind.TENSOR in known and known <= {Kind.TENSOR, Kind.INT, Kind.FLOAT} and self._on_values:
            chooser, self.proven, self.only_numbers = Template("{torch}.where"), False, False
        else:
            raise _Unselectable
        return Template("{f}({test}, {a}, {b})", f=chooser, test=condition, a=first.spelled, b=second.spelled)

    @property
    def _on_values(self) -> bool:
        return self.fork.dependence is Dependence.VALUE

    def _kind(self, like: ast.expr) -> Kind:
        value = self.fork.code.value(like)
        if value.kind is Kind.UNKNOWN and isinstance(like, ast.BinOp):
            kinds = {self._kind(like.left), self._kind(like.right)}
            return Kind.TENSOR if Kind.TENSOR in kinds else Kind.NUMBER if value.sized else Kind.UNKNOWN
        return value.kind

    def _as_remainder(self, first: _ArmValue, second: _ArmValue) -> Hole | None:
        """`k - n % k` where there is a remainder and 0 elsewhere needs no choice."""
        fork = self.fork
        for amount, other in ((first, second), (second, first)):
            zero = other.like or other.spelled
            if not (isinstance(amount.like, ast.BinOp) and isinstance(zero, ast.expr)) or self.lines:
                continue
            truth = any(amount.like in walk(statement) for statement in fork.arm(True))
            if fork.reader.term(zero) == ZERO and fills_up(fork, truth, fork.reader.term, amount.like):
                return Template("{amount} % {modulus}", amount=amount.spelled, modulus=amount.like.left)
        return None

    def _choose_tensor(self, condition: Hole, first: _ArmValue, second: _ArmValue) -> Hole:
        code, both = self.fork.code, {"a": first.spelled, "b": second.spelled}
        self.only_numbers = False
        likes = [outcome.like or outcome.spelled for outcome in (first, second)]
        ours, theirs = (derived(code, like) if isinstance(like, ast.expr) else None for like in likes)
        if ours and theirs and ours.source == theirs.source and not self._renames:
            same_shape = ours.same_shape and theirs.same_shape
        else:
            self.proven = same_shape = False
            if self.trusts_run and (shortcut := self._shortcut(first, second)):
                return shortcut
            runs = {(s.ranks, s.sizes) for like in likes if isinstance(like, ast.expr) and (s := code.seen(like))}
            if self.trusts_run and len(runs) < 2:
                same_shape, self.assumes = True, "each arm can run on every input, and both give one shape"
        # The TorchScript exporter crashes where a plain truth value is made a tensor.
        varying = [each for each in getattr(self.fork.test, "values", [self.fork.test]) if dependence(code, each)]
        if not same_shape or not (self._on_values or all(is_traced(code, each) for each in varying)):
            return Template("{select}({test}, {a}, {b})", select=SELECT, test=condition, **both)
        if not self._on_values:  # a size's test is no tensor to the dynamo exporter
            condition = Template("{torch}.scalar_tensor({test}, dtype={torch}.bool)", test=condition)
        return Template("{torch}.where({test}, {a}, {b})", test=condition, **both)

    def _shortcut(self, first: _ArmValue, second: _ArmValue) -> Hole | None:
        """The choice for a test of equality, as with a position table's own size. It keeps the general arm's sizes."""
        fork, general = self.fork, self.fork.general_outcome
        if general is None or self._on_values or (taken := condition_of(fork, not general)) is None:
            return None
        short, long = (first, second) if self._condition()[1] == general else (second, first)
        self.assumes = "the general arm can run on every input, and gives the shortcut's shape where that is taken"
        return Template("{f}({taken}, {a}, {b})", f=SHORTCUT, taken=taken, a=short.spelled, b=long.spelled)

    @property
    def _renames(self) -> bool:
        """Whether an arm assigns a tensor before its last step, so that one name stands for two."""
        steps = [s for arm in self._arms(self.fork) for s in arm if s is not arm[-1] or isinstance(s, ast.If)]
        return not all(isinstance(s, ast.Assign) and is_scalar(self.fork.code, s.value) for s in steps)


def _reads_own_results(outcomes: Sequence[dict[str, _ArmValue]], names: Sequence[str]) -> bool:
    for position, name in enumerate(names):
        likes = [like for outcome in outcomes if name in outcome and (like := outcome[name].like)]
        if {ast.unparse(part) for part in walk(*likes) if isinstance(part, ast.expr)} & set(names[:position]):
            return True
    return False


def _elements(outcome: _ArmValue, length: int) -> list[_ArmValue]:
    like, spelled = outcome.like, outcome.spelled
    if not isinstance(like, (ast.Tuple, ast.List)) or isinstance(spelled, Fresh):
        likes = getattr(like, "elts", [None] * length)
        if len(likes) != length or not isinstance(spelled, (ast.Name, ast.Attribute, Fresh)):
            raise _Unselectable
        return [_ArmValue(Template("{it}[{index}]", it=spelled, index=i), likes[i]) for i in range(length)]
    if len(like.elts) != length or any(isinstance(element, ast.Starred) for element in like.elts):
        raise _Unselectable
    edits = spelled.edits if isinstance(spelled, Edited) else ()
    outcomes = []
    for element in like.elts:
        inside = [edit for edit in edits if edit.target in walk(element)]
        whole = next((edit.template for edit in inside if edit.target is element), None)
        outcomes.append(_ArmValue(whole or (Edited(element, *inside) if inside else element), element))
    return outcomes


def _stores_outside(node: ast.AST) -> bool:
    is_call = isinstance(node, ast.Expr)
    return is_call or (isinstance(node, (ast.Attribute, ast.Subscript)) and isinstance(node.ctx, ast.Store))
