"""Reading an `autograd.Function` that wraps a compiled kernel."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from exportable.facts.code import Code
from exportable.index.names import Symbol
from exportable.syntax.nodes import (
    FUNCTIONS,
    Function,
    calls_in,
    dotted,
    last_name,
    method,
    names_in,
    parameters,
    root,
    statements,
    walk,
)

DEFORM_CONV = re.compile(r"(?!.*(pool|roi|3d|v3|v4|attn))(?=.*(forward|fwd))(?=.*(deform(able)?_?conv|dcn))", re.I)
DEFORM_ATTENTION = re.compile(r"(?=.*(forward|fwd))(?=.*(deform(able)?_?att|msda))", re.I)
CORRELATION = re.compile(r"(?=.*(forward|fwd))(?=.*correlation)", re.I)
DCN_V3 = re.compile(r"(?=.*(forward|fwd))(?=.*dcn_?v3)", re.I)
DEFORM_ROI_POOL = re.compile(r"(?=.*(forward|fwd))(?=.*(deform|dcn))(?=.*ps_?roi)", re.I)
RESAMPLE = re.compile(r"(?=.*(forward|fwd))(?=.*resample2d)", re.I)
CHANNEL_NORM = re.compile(r"(?=.*(forward|fwd))(?=.*channel_?norm)", re.I)
PUBLISHED = (DEFORM_CONV, DEFORM_ATTENTION, CORRELATION, DCN_V3, DEFORM_ROI_POOL, RESAMPLE, CHANNEL_NORM)

_CASTS = {"contiguous", "type_as", "to", "float", "detach"}
_PACKERS = {"_pair", "pair", "tuple", "list", "int", "to_2tuple"}
_ALLOCATORS = re.compile(r"new|(new_)?(empty|zeros)(_like)?")


def is_autograd_function(cls: ast.ClassDef, code: Code) -> bool:
    return any(base.startswith("torch.autograd.") and base.endswith("Function") for base in code.bases(cls))


def uncast(node: ast.expr) -> ast.expr:
    """A tensor without the calls that change only its type or layout."""
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _CASTS:
        node = node.func.value
    return node


def find_kernel(cls: ast.ClassDef, code: Code, pattern: re.Pattern[str]) -> Kernel | None:
    """The kernel whose module and function have a matching name. The name of the class says nothing."""
    forward = method(cls, "forward")
    if forward is None or not is_autograd_function(cls, code):
        return None
    for call in code.members(forward):
        if isinstance(call, ast.Call) and (head := root(call.func)) and not code.class_of(head):
            name = code.qualified(call.func) or ""
            spelled = f"{'.'.join(name.split('.')[-2:])} {dotted(call.func)}"
            if pattern.match(spelled) and not name.startswith("torchvision."):
                return Kernel(code, cls, forward, call)
    return None


@dataclass
class Kernel:
    code: Code
    cls: ast.ClassDef
    forward: ast.FunctionDef
    call: ast.Call

    @cached_property
    def parameters(self) -> dict[str, ast.expr | None]:
        """What `apply` takes, with the defaults."""
        return dict(list(parameters(self.forward.args).items())[0 if method(self.cls, "setup_context") else 1 :])

    @cached_property
    def passed(self) -> set[str]:
        """The parameters that reach the kernel as they are, perhaps by way of `ctx` and tuples."""
        assignments = [node for node in statements(self.forward.body) if isinstance(node, ast.Assign)]
        found = [name for argument in (*self.call.args, *self.call.keywords) for name in _carried(argument)]
        appends = [call for call in calls_in(self.forward) if last_name(call.func) == "append" and call.args]
        for name in found:
            found += [
                each for call in appends if dotted(call.func) == f"{name}.append" for each in _carried(call.args[0])
            ]
            for assignment in assignments:
                if any(name in _carried(target) for target in assignment.targets):
                    found += [source for source in _carried(assignment.value) if source not in found]
        return set(found) & self.parameters.keys()

    @property
    def is_python(self) -> bool:
        """Whether the project itself holds the kernel as Python source, so that its name proves nothing."""
        found = self.code.meaning(self.call.func)
        return isinstance(found, Symbol) and self.code.names.is_function(found)

    def roles(self, spellings: Mapping[str, str], ignored: str) -> dict[str, str] | None:
        """Which parameter plays each role, or None if one that is used has no role, or two share one."""
        found: dict[str, str] = {}
        for name in self.parameters:
            if re.fullmatch(ignored, name) or name not in names_in(*self.forward.body):
                continue
            role = next((role for role, pattern in spellings.items() if re.fullmatch(pattern, name)), None)
            if role is None or role in found:
                return None
            if name in self.passed:
                found[role] = name
        return found

    def has_plain_signature(self) -> bool:
        arguments = self.forward.args
        is_static = any(last_name(decorator) == "staticmethod" for decorator in self.forward.decorator_list)
        return is_static and not (arguments.vararg or arguments.kwarg or arguments.kwonlyargs)

    def only_calls(self) -> bool:
        """Whether `forward` is nothing but the kernel, with checks, casts, buffers and bookkeeping around it."""
        if not self.has_plain_signature():
            return False
        returns = [node for node in statements(self.forward.body) if isinstance(node, ast.Return)]
        results = [node.value for node in returns if not self._is_fallback(node)]
        changes = any(map(self._changes_operand, self.code.members(self.forward)))
        changes = changes or any(isinstance(node, ast.BinOp) for node in walk(self.call))
        return bool(results) and not changes and all(value and self._is_result(value) for value in results)

    def _changes_operand(self, node: ast.AST) -> bool:
        if isinstance(node, ast.AugAssign) or (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)):
            return True
        if isinstance(node, ast.Call) and node is not self.call:
            name = last_name(node.func) or ""
            return name.endswith("_") and name not in ("zero_", "resize_")
        if not isinstance(node, ast.Name) or not isinstance(node.ctx, ast.Store) or node.id not in self.passed:
            return False
        value = next(d.expression for d in self.code.bindings(self.forward, node.id) if d.node is node)
        # The kernels take a placeholder where there is no bias.
        return value is None or not (_carried(value) == [node.id] or ("bias" in node.id and _allocates(value)))

    def _is_fallback(self, statement: ast.Return) -> bool:
        """A return that serves another device."""
        branch = self.code.parent(statement)
        if not isinstance(branch, ast.If) or (statement in branch.body) == (self.call in walk(*branch.body)):
            return False
        return bool(re.search(r"is_cuda|device", self.code.text(branch.test)))

    def _is_result(self, node: ast.expr) -> bool:
        node = uncast(node)
        if not isinstance(node, ast.Name):
            return node is self.call
        # A kernel may return what its backward needs beside its result.
        unpacked = getattr(self.code.parent(self.call), "targets", [None])[0]
        if isinstance(unpacked, ast.Tuple) and [each.node for each in self.code.definitions(node)] == unpacked.elts[:1]:
            return True
        values = [definition.expression for definition in self.code.definitions(node)]
        filled = node.id in names_in(self.call)
        return bool(values) and all(v and (uncast(v) is self.call or (filled and _allocates(v))) for v in values)

    def unusable_when(self) -> Iterator[str]:
        """Conditions under which `forward` could only raise."""
        head = root(self.call.func)
        if head and may_be_missing(head, self.code):
            yield f"{head.id} is None"
        for statement in statements(self.forward.body):
            if (tensor := _required_on_gpu(statement)) in self.parameters:
                yield f"not {tensor}.is_cuda"
                return


def may_be_missing(name: ast.Name, code: Code) -> bool:
    """Whether a name is a module-level import that is None, or will be, where the extension is not built."""
    imported = code.names.summaries[code.path]["imports"].get(name.id)
    return imported is not None and imported != "torch" and not code.definitions(name)


def _required_on_gpu(statement: ast.stmt) -> str | None:
    test: ast.expr | None = None
    if isinstance(statement, ast.Assert):
        test = statement.test
    elif isinstance(statement, ast.If):
        if isinstance(statement.test, ast.UnaryOp) and isinstance(statement.test.op, ast.Not):
            test = statement.test.operand if isinstance(statement.body[0], ast.Raise) else None
        elif statement.orelse and isinstance(statement.orelse[0], ast.Raise):
            test = statement.test
    return dotted(test.value) if isinstance(test, ast.Attribute) and test.attr == "is_cuda" else None


def _allocates(node: ast.expr) -> bool:
    node = uncast(node)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in ("zero_", "resize_"):
        return _allocates(node.func.value)
    return isinstance(node, ast.Call) and bool(_ALLOCATORS.fullmatch(last_name(node.func) or ""))


def _carried(node: ast.AST) -> list[str]:
    """The variables whose values an expression hands on unchanged."""
    node = uncast(node) if isinstance(node, ast.expr) else node
    if name := dotted(node):
        return [name]
    if isinstance(node, (ast.Starred, ast.keyword)):
        return _carried(node.value)
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return _carried(node.value)
    if isinstance(node, ast.IfExp) and ast.unparse(node.test) == f"{dotted(node.orelse)} is None":
        return _carried(node.orelse)
    if isinstance(node, (ast.Tuple, ast.List)):
        return [name for item in node.elts for name in _carried(item)]
    if isinstance(node, ast.Call) and last_name(node.func) in _PACKERS:
        return [name for item in node.args for name in _carried(item)]
    return []


def is_unseen_wrapper(cls: ast.ClassDef, code: Code) -> bool:
    """Whether a model reaches this wrapper of a kernel. Only a run shows its `forward` to the rules."""
    return not code.watched and code.symbol(cls) in code.session.project.index.reach.kernel_wrappers


def autograd_forwards(code: Code, reference: ast.expr) -> Iterator[tuple[Function, bool]]:
    """The `forward` of the `autograd.Function` that a name stands for, and whether it takes the context."""
    cls = code.class_of(reference)
    if cls and any(base.startswith("torch.autograd.") for base in code.bases(cls)):
        for _, forward in code.lookup(code.names.method(cls, "forward")):
            if isinstance(forward, FUNCTIONS):
                yield forward, code.names.method(cls, "setup_context") is None
