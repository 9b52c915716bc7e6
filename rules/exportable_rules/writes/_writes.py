"""The spellings of a write to part of a tensor, and the edit that the rules of this family share."""

import ast
import re
from typing import NamedTuple

from exportable.authoring import Code, Edited, Helper, Kind, Replace, Report, safe
from exportable.facts.aliases import indexes_tensor, is_basic, view_of, written_by
from exportable.facts.masks import is_mask
from exportable.syntax.nodes import called, dotted, index_parts, last_name

WRITABLE = Helper("writable", "_writable")
STATEMENTS = (ast.Assign, ast.AugAssign, ast.Expr)


class Write(NamedTuple):
    """`tensor[parts] = value`, `tensor[parts] += value`, or a statement such as `tensor[parts].clamp_(0)`."""

    statement: ast.stmt
    target: ast.Subscript
    value: ast.expr | None
    """None for a method other than `copy_`."""

    @property
    def tensor(self) -> ast.expr:
        return self.target.value

    @property
    def parts(self) -> list[ast.expr]:
        return index_parts(self.target)

    @property
    def assigns(self) -> bool:
        return isinstance(self.statement, ast.Assign)


def calls_helper(node: ast.AST | None, *names: str) -> bool:
    """A helper gets a number where its name was taken."""
    name = called(node)
    return name.startswith(names) and re.sub(r"_?\d+$", "", name) in names


def writes_of(code: Code, statement: ast.stmt) -> list[Write]:
    """The writes that a statement makes straight to a tensor with a name, where no fix has been yet."""
    found: list[Write] = []
    if isinstance(statement, ast.Assign):
        for target in statement.targets:
            if isinstance(target, ast.Subscript):
                found.append(Write(statement, target, statement.value))
            elif isinstance(target, ast.Tuple):
                found += [Write(statement, each, None) for each in target.elts if isinstance(each, ast.Subscript)]
    elif isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Subscript):
        found.append(Write(statement, statement.target, statement.value))
    elif isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        changed = written_by(code, call)
        is_method = isinstance(call.func, ast.Attribute) and changed is call.func.value
        if is_method and isinstance(changed, ast.Subscript) and view_of(code, changed):
            copied = call.args[0] if last_name(call.func) == "copy_" and len(call.args) == 1 else None
            found.append(Write(statement, changed, copied))
    return [write for write in found if has_name(code, write.tensor) and _is_to_tensor(code, write)]


def has_name(code: Code, tensor: ast.expr) -> bool:
    """A name, an attribute, or an item of a list or dict: not a view that exists only in this expression."""
    if isinstance(tensor, ast.Subscript):
        holder = code.value(tensor.value)
        by_key = isinstance(tensor.slice, ast.Constant) and isinstance(tensor.slice.value, str)
        return by_key or (holder.kind is Kind.SEQUENCE and (holder.proven or holder.seen is not None))
    return dotted(tensor) is not None and last_name(tensor) not in ("T", "mT", "data")


def _is_to_tensor(code: Code, write: Write) -> bool:
    masked = code.value(write.tensor).kind is Kind.UNKNOWN and any(is_mask(code, part) for part in write.parts)
    return (masked or indexes_tensor(code, write.target)) and not calls_helper(code.origin(write.tensor), "_planes")


def may_be_basic(code: Code, part: ast.expr) -> bool:
    """The stand-in looks at the real index, so a guess that turns out wrong does no harm."""
    kind = code.value(part).kind
    return is_basic(code, part) or (kind in (Kind.UNKNOWN, Kind.NUMBER, Kind.OTHER) and not is_mask(code, part))


def stores_tensor(code: Code, write: Write) -> bool:
    return write.value is not None and code.value(write.value).kind in (Kind.TENSOR, Kind.UNKNOWN)


def functional(code: Code, write: Write) -> Replace | None:
    """The edit that sends a write through `_writable`."""
    statement, target = write.statement, write.target
    if code.scripted(statement):
        return None
    if not isinstance(statement, ast.Expr):
        return Replace(write.tensor, "{writable}({tensor})", writable=WRITABLE, tensor=write.tensor)
    if not code.is_pure(target):
        return None
    # A method changes the slice before anything can step in, so it gets a copy, which is then assigned.
    place = Edited(target, Replace(write.tensor, "{writable}({tensor})", writable=WRITABLE, tensor=write.tensor))
    value = write.value or Edited(statement.value, Replace(target, "{target}.clone()", target=target))
    return Replace(statement, "{place} = {value}", place=place, value=value)


def report(code: Code, write: Write, message: str, advice: str, hint: bool = False) -> Report:
    edit = functional(code, write)
    fix = safe("Write it with plain operators during export", edit) if edit else None
    return Report(write.target, message, fix, None if fix else advice, hint)
