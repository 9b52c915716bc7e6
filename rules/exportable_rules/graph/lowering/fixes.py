"""The fixes that keep a branch or a loop in the graph."""

from __future__ import annotations

import ast
from typing import NamedTuple

from exportable.authoring import (
    TRACING,
    After,
    Before,
    Code,
    Edit,
    Fix,
    Hole,
    Replace,
    Template,
    always,
    assumed,
    during_export,
)
from exportable.facts.branches.fork import Fork
from exportable.syntax.nodes import leaves
from exportable_rules.graph._joins import Obstacle
from exportable_rules.graph.lowering import comprehensions, headers, lists, numbers
from exportable_rules.graph.lowering.blocks import lowered_block
from exportable_rules.graph.lowering.draft import Draft, Helpers, Root, as_template
from exportable_rules.graph.lowering.region import Region

_BRANCH = "both arms give tensors of one rank and type, and change nothing but the function's own variables"
_LOOP = "each turn keeps the rank of what it hands to the next, and changes nothing but the function's own variables"
_TITLE_ENDS = {
    Helpers.PLAIN: ", with `torch.while_loop`",
    Helpers.USUAL: "",
    Helpers.GENERAL: ", with fewer limits on its body",
}


class Lowered(NamedTuple):
    fixes: list[Fix]
    """First the one with the shorter helpers."""
    obstacle: Obstacle | None = None

    def advice(self, otherwise: str) -> str:
        """What to do by hand, after the reason why the graph cannot be made to hold it."""
        return f"The graph cannot hold it, because {self.obstacle}. {otherwise}" if self.obstacle else otherwise


def kept_in_graph(code: Code, root: Root) -> Lowered:
    """Only a run tells what the variables hold. Without one, just a branch that gives plain tensors gets a fix."""
    is_branch = isinstance(root, (ast.If, ast.IfExp))
    if not code.may_run(root) or not (code.watched or is_branch):
        return Lowered([])
    # Each arm's fix holds all the later arms, which would make a plain check of a long chain take cubic time.
    if not code.watched and isinstance(root, ast.If) and Fork(code, root).is_in_long_chain:
        return Lowered([])
    try:
        region = Region(code, root)
        usual = Draft(code, root, region.statements, Helpers.USUAL)
        fixes = {Helpers.USUAL: _fix(usual, region)}
        if not code.watched:
            return Lowered([*fixes.values()] if usual.is_plain else [])
        for helpers in usual.other_forms:
            fixes[helpers] = _fix(Draft(code, root, region.statements, helpers), region)
    except Obstacle as obstacle:
        return Lowered([], obstacle if code.watched else None)
    return Lowered([fixes[helpers] for helpers in Helpers if helpers in fixes])


def _fix(draft: Draft, region: Region) -> Fix:
    statements = headers.with_splits_in_place(draft, draft.statements)
    statements = comprehensions.as_loops(draft, statements)
    statements = lists.as_tensors(draft, statements, region.lists)
    statements = numbers.kept_in_graph(draft, statements)
    statements = lowered_block(draft, statements, region.bound, region.live)
    if not draft.functions:
        raise Obstacle("it has no form that a graph can hold")
    edits = [_call(draft, region, as_template(statements)), always(_definitions(draft))]
    is_branch = isinstance(draft.root, (ast.If, ast.IfExp))
    title = "Record both arms in the graph" if is_branch else "Keep the loop in the graph"
    title += _TITLE_ENDS[draft.helpers]
    return assumed(title, _BRANCH if is_branch else _LOOP, *edits)


def _call(draft: Draft, region: Region, new: Template) -> Edit:
    first = region.statements[0]
    edit: Edit = Replace(region.statements, new)
    if leaves(region.statements) and not draft.code.is_elif(first):
        edit = Before(first, new)
    conditions: list[Hole] = [TRACING] if draft.is_torchscript else []
    conditions += [
        Template("isinstance({x}, {torch}.Tensor)", x=name) for name in dict.fromkeys(draft.taken_for_tensors)
    ]
    return during_export(edit, *conditions, scripts=False)


def _definitions(draft: Draft) -> Edit:
    """TorchScript refuses a function that holds another, so the new ones stand beside it."""
    code = draft.code
    top = [draft.function, *code.ancestors(draft.function)][-2]
    assert isinstance(top, ast.stmt)
    gap = "\n" if draft.is_method else "\n\n"
    holes = {f"function{at}": as_template([function]) for at, function in enumerate(draft.functions)}
    text = "\n".join(f"{gap}{{{name}}}" for name in holes)
    return After(draft.function if draft.is_method else top, text, **holes)
