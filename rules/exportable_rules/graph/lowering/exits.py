"""Takes away `break`, `continue` and early `return`, since a subgraph always runs to its end.

if done:                       if done:
    break            ->            going = False
x = step(x)                    else:
                                   x = step(x)
"""

from __future__ import annotations

import ast
from collections.abc import Sequence

from exportable.syntax.nodes import blocks, same
from exportable_rules.graph.lowering.draft import Draft, copied, statements_of

Exit = ast.Break | ast.Continue | ast.Return


def own_exits(block: Sequence[ast.stmt]) -> list[Exit]:
    """The statements that leave a block. A `break` or `continue` of a loop inside it does not."""
    found: list[Exit] = []
    for statement in block:
        if isinstance(statement, Exit):
            found.append(statement)
        elif isinstance(statement, (ast.For, ast.While)):
            found += [each for each in own_exits(statement.body) if isinstance(each, ast.Return)]
            found += own_exits(statement.orelse)
        elif not isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            found += [each for inner in blocks(statement) for each in own_exits(inner)]
    return found


def with_rest(branch: ast.If, rest: Sequence[ast.stmt]) -> None:
    """Moves the statements after a branch into each arm that goes on to them."""
    for arm in (branch.body, branch.orelse):
        if not (arm and isinstance(arm[-1], (Exit, ast.Raise))):
            arm += map(copied, rest)


class LoopExits:
    """The body of a loop without exits, and what must be done before and after the loop for that."""

    def __init__(self, draft: Draft, loop: ast.For | ast.While, following: Sequence[ast.stmt]) -> None:
        self._draft, self._following = draft, following
        leaves_loop = any(not isinstance(each, ast.Continue) for each in own_exits(loop.body))
        self.going = draft.fresh("going") if leaves_loop or isinstance(loop, ast.While) else None
        """The flag that says whether to take another turn."""
        self.before: list[ast.stmt] = []
        self.after: list[ast.stmt] = []
        if self.going:
            draft.unknown.add(self.going)

    def body(self, block: Sequence[ast.stmt], ending: Sequence[ast.stmt] = ()) -> list[ast.stmt]:
        """`ending` runs at the end of each turn that does not leave the loop."""
        for at, statement in enumerate(block):
            done = list(block[:at])
            if isinstance(statement, ast.Continue):
                return [*done, *map(copied, ending)]
            if isinstance(statement, (ast.Break, ast.Return)):
                return [*done, *self._left(statement)]
            if own_exits([statement]):
                if not isinstance(statement, ast.If):
                    raise self._draft.obstacle(statement)
                with_rest(statement, block[at + 1 :])
                statement.body = self.body(statement.body, ending)
                statement.orelse = self.body(statement.orelse, ending)
                return [*done, statement]
        return [*block, *map(copied, ending)]

    def _left(self, statement: ast.Break | ast.Return) -> list[ast.stmt]:
        """The value of a `return` is worked out after the loop, from the variables as that turn left them."""
        stop = statements_of("{going} = False", going=str(self.going))
        if isinstance(statement, ast.Break) or any(same(statement, each) for each in self._following[:1]):
            return stop
        flag = self._draft.fresh("returned")
        self._draft.unknown.add(flag)
        self.before += statements_of("{flag} = False", flag=flag)
        self.after.append(ast.If(ast.Name(flag, ast.Load()), [statement], []))
        return [*statements_of("{flag} = True", flag=flag), *stop]
