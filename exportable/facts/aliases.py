"""Which tensors share memory: what an expression is a view of, whether it is fresh, and who reads it later."""

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from exportable.facts.code import Code
from exportable.facts.effects import is_in_place
from exportable.facts.flow import Definition
from exportable.facts.inference.layers import layer_name
from exportable.facts.values import Kind
from exportable.syntax.nodes import contains, dotted, end, index_parts, is_ellipsis, is_store, last_name, same, start


class Step(Enum):
    RESHAPE = auto()
    """All the elements, in their order."""
    REORDER = auto()
    SLICE = auto()
    """A subscript of slices, integers and `None`."""
    PART = auto()
    """Any other way to see some of the elements."""


_STEPS = {
    **dict.fromkeys("view view_as reshape reshape_as flatten unflatten squeeze unsqueeze detach".split(), Step.RESHAPE),
    **dict.fromkeys("transpose permute t movedim moveaxis swapaxes swapdims".split(), Step.REORDER),
    **dict.fromkeys("narrow select diagonal chunk split unbind tensor_split".split(), Step.PART),
}
_MAY_COPY = ("reshape", "reshape_as", "flatten")
_ALLOCATING = frozenset(
    """zeros ones full empty rand randn zeros_like ones_like full_like empty_like rand_like randn_like new_zeros
    new_ones new_full new_empty clone cat stack where matmul bmm sigmoid tanh exp softmax repeat sin cos log sqrt abs
    clamp sum mean einsum index_select masked_fill arange eye""".split()
)
_ALLOCATING_LAYER = re.compile(r"Linear|Conv.*d|.*Norm.*|Embedding|Sigmoid|Tanh|Softmax")
_CONVERSIONS = frozenset("to cuda cpu float half double long bool type type_as contiguous zero_ fill_".split())
_NOT_WRITES = ("requires_grad_", "share_memory_", "detach_", "squeeze_", "unsqueeze_", "t_", "transpose_", "resize_")
_METADATA = frozenset("shape size dim ndim numel dtype device new_zeros new_ones new_full new_empty new_tensor".split())


class View(NamedTuple):
    """An expression that sees the memory of `base`."""

    expression: ast.expr
    base: ast.expr
    steps: tuple[tuple[Step, ast.expr], ...]
    """From the base outwards, each with the expression that takes it."""
    position: tuple[int, ...] = ()
    """Which of the expression's parts it is, where they are unpacked."""


def is_basic(code: Code, part: ast.expr) -> bool:
    """Whether a part of an index gives a view, as far as can be told. Masks, lists and tensors copy."""
    if isinstance(part, ast.Constant):
        return part.value is None or part.value is ... or type(part.value) is int
    origin = code.origin(part)
    if isinstance(origin, ast.Call) and code.qualified(origin.func) == "builtins.slice":
        return True
    return isinstance(part, ast.Slice) or code.value(part).kind is Kind.INT


def indexes_tensor(code: Code, subscript: ast.Subscript) -> bool:
    kind, parts = (
        code.value(subscript.value).kind,
        subscript.slice.elts if isinstance(subscript.slice, ast.Tuple) else [],
    )
    sliced = any(isinstance(part, ast.Slice) or is_ellipsis(part) for part in parts)
    return kind is Kind.TENSOR or (kind is Kind.UNKNOWN and sliced)


def written_by(code: Code, call: ast.AST) -> ast.expr | None:
    """The tensor that a call such as `x.add_(1)` or `F.relu(x, inplace=True)` changes and returns."""
    if not isinstance(call, ast.Call):
        return None
    name = last_name(call.func) or ""
    asked = any(keyword.arg == "inplace" and getattr(keyword.value, "value", 0) is True for keyword in call.keywords)
    if not (asked or is_in_place(name)) or name in _NOT_WRITES:
        return None
    return code.operand(call) if code.is_torch_call(call, name) else None


def _step(code: Code, node: ast.expr) -> tuple[Step, ast.expr] | None:
    if isinstance(node, ast.Attribute) and node.attr in ("T", "mT"):
        return Step.REORDER, node.value
    if isinstance(node, ast.Subscript):
        if isinstance(node.value, ast.Call) and last_name(node.value.func) in ("chunk", "split", "unbind"):
            return Step.PART, node.value
        if all(is_basic(code, part) for part in index_parts(node)) and indexes_tensor(code, node):
            return Step.SLICE, node.value
    if isinstance(node, ast.Call) and (name := last_name(node.func) or "") in _STEPS:
        operand = code.operand(node) if code.is_torch_call(node, name) else None
        reinterprets = name == "view" and any((code.qualified(a) or "").startswith("torch.") for a in node.args)
        if operand and not reinterprets and (name != "split" or code.value(operand).is_tensor):
            return _STEPS[name], operand
    return None


def view_of(code: Code, expression: ast.expr) -> View | None:
    """What an expression is a view of, within the expression itself."""
    steps: list[tuple[Step, ast.expr]] = []
    node = expression
    while found := _step(code, node):
        steps.insert(0, (found[0], node))
        node = found[1]
    scattered = False
    for kind, taken in steps:
        if scattered and isinstance(taken, ast.Call) and last_name(taken.func) in _MAY_COPY:
            return None
        scattered = scattered or kind is not Step.RESHAPE
    return View(expression, node, tuple(steps)) if steps else None


def may_copy(view: View) -> bool:
    """Whether it is a view only as long as the base's layout allows, as a contiguous one does."""
    return any(isinstance(taken, ast.Call) and last_name(taken.func) in _MAY_COPY for _, taken in view.steps)


def history(code: Code, name: ast.Name) -> list[Definition]:
    """The bindings that a read may see, and for each `x += 1` among them those that it saw."""
    found: list[Definition] = []
    pending = list(code.definitions(name))
    while pending:
        if (definition := pending.pop()) not in found:
            found.append(definition)
            if definition.kind == "augment" and isinstance(definition.node, ast.Name):
                pending += code.definitions(definition.node)
    return found


def bindings(code: Code, name: ast.Name) -> set[Definition]:
    """The bindings of the object that a name holds. `x += 1` leaves a tensor the same object, so it is none."""
    return {definition for definition in history(code, name) if definition.kind != "augment"}


def bound_view(code: Code, definition: Definition) -> View | None:
    """The view that a binding gives its name."""
    view = view_of(code, definition.value) if definition.kind == "assign" and definition.value else None
    return view and View(view.expression, view.base, view.steps, definition.position)


def named_view(code: Code, name: ast.expr) -> View | None:
    """The view that a local name is certain to hold."""
    found = bindings(code, name) if isinstance(name, ast.Name) else set()
    return bound_view(code, found.pop()) if len(found) == 1 else None


def is_fresh(code: Code, expression: ast.expr) -> bool:
    """Whether an expression gives a tensor in memory of its own."""
    if isinstance(expression, (ast.BinOp, ast.Compare)):
        return code.value(expression).is_tensor
    if not isinstance(expression, ast.Call):
        return False
    if isinstance(expression.func, ast.Attribute) and expression.func.attr in _CONVERSIONS:
        return is_fresh(code, expression.func.value)
    if layers := code.value(expression.func).built:
        return all(_ALLOCATING_LAYER.fullmatch(layer_name(layer) or "") for layer in layers)
    return code.is_torch_call(expression, *_ALLOCATING) and all(each.arg != "out" for each in expression.keywords)


def is_made_here(code: Code, tensor: ast.expr) -> bool:
    """Whether a name holds a tensor that this function allocated: no argument, buffer or view."""
    made = bindings(code, tensor) if isinstance(tensor, ast.Name) else set()
    return bool(made) and all(
        binding.expression
        and is_fresh(code, binding.expression)
        and len(getattr(code.statement(binding.node), "targets", [binding.node])) == 1
        for binding in made
    )


def is_only_name(code: Code, tensor: ast.expr) -> bool:
    """Whether nothing else sees a tensor's memory at this use of it, so that a write may rebind the name instead."""
    if not (isinstance(tensor, ast.Name) and is_made_here(code, tensor)):
        return False
    held, statement = bindings(code, tensor), code.statement(tensor)
    loops = [node for node in code.ancestors(statement) if isinstance(node, (ast.For, ast.While))]
    until = end(loops[-1] if loops else statement)
    return not any(
        start(read) < until and bindings(code, read) & held and _may_be_kept(code, read)
        for read in reads_of(code, tensor)
    )


def _may_be_kept(code: Code, node: ast.expr) -> bool:
    """Whether a use of a tensor may hand it, or a view of it, to something that outlasts the statement."""
    if is_store(node) or not reads_elements(code, node):
        return False
    user = code.parent(node)
    if isinstance(user, ast.Assign):
        return not all(isinstance(target, ast.Subscript) and indexes_tensor(code, target) for target in user.targets)
    if isinstance(user, (ast.Expr, ast.AugAssign, ast.BinOp, ast.Compare)):
        return isinstance(node, (ast.List, ast.Tuple))
    if isinstance(user, ast.Call):
        if user.func is not node and not code.is_torch_call(user, last_name(user.func) or ""):
            return not is_fresh(code, user)
        if user.func is not node and not code.is_pure(user):
            return True
        return not is_fresh(code, user) and _may_be_kept(code, user)
    return not isinstance(user, (ast.Attribute, ast.Subscript, ast.List, ast.Tuple)) or _may_be_kept(code, user)


def reads_elements(code: Code, read: ast.expr) -> bool:
    """Whether a use of a tensor depends on more than its shape, type and device."""
    use = code.parent(read)
    if isinstance(use, ast.Call) and read in use.args:
        name = last_name(use.func) or ""
        return not (name.endswith(("_like", "_as")) or name in ("len", "to"))
    return not (isinstance(use, ast.Attribute) and use.attr in _METADATA)


def later_reads(code: Code, tensor: ast.expr, statement: ast.stmt) -> list[ast.expr]:
    """Where the elements of a name or attribute may be read after a statement: further down, then round a loop."""
    function = code.function(statement)
    if function is None or dotted(tensor) is None:
        return []
    loops = [node for node in code.ancestors(statement) if isinstance(node, (ast.For, ast.While))]
    reads: list[ast.expr]
    if isinstance(tensor, ast.Name):
        held = bindings(code, tensor) if isinstance(tensor.ctx, ast.Load) else _made_by(code, tensor)
        reads = [read for read in code.scope(function).reads.get(tensor.id, ()) if bindings(code, read) & held]
        loops = [loop for loop in loops if not any(contains(loop, binding.node) for binding in held)]
    else:
        reads = [node for node in code.members(function) if isinstance(node, ast.Attribute) and same(node, tensor)]
    reads = sorted((read for read in reads if read is not tensor and reads_elements(code, read)), key=start)
    below = [read for read in reads if start(read) >= end(statement) and not _in_other_arm(code, statement, read)]
    return below + [read for read in reads if read not in below and any(contains(loop, read) for loop in loops)]


def _made_by(code: Code, target: ast.Name) -> set[Definition]:
    function = code.function(target)
    made = code.bindings(function, target.id) if function else []
    return {binding for binding in made if binding.node is target and binding.kind != "augment"} or bindings(
        code, target
    )


def _in_other_arm(code: Code, statement: ast.stmt, read: ast.expr) -> bool:
    return any(
        isinstance(branch, ast.If) and contains(branch, read) and end(statement) <= end(branch.body[-1]) < start(read)
        for branch in code.ancestors(statement)
    )


def reads_of(code: Code, name: ast.Name) -> list[ast.Name]:
    """Every read of a name in its function."""
    function = code.function(name)
    return code.scope(function).reads.get(name.id, []) if function else []


def stored_into(code: Code, name: ast.Name) -> Iterator[ast.expr]:
    """What `name[index] = value`, `name.append(value)` and the like put into a container, and where."""
    for definition in code.definitions(name):
        for use in code.uses(definition.node) if isinstance(definition.node, ast.Name) else ():
            user, statement = code.parent(use), code.statement(use)
            if isinstance(user, ast.Attribute) and user.attr in ("append", "extend"):
                yield from getattr(code.parent(user), "args", ())
            elif isinstance(user, ast.Subscript) and is_store(user) and user.value is use:
                yield user.slice
                yield from [statement.value] if isinstance(statement, (ast.Assign, ast.AugAssign)) else []
