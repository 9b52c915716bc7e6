"""Recognises a loop that only indexes each sample with its own positions, and says the same for the whole batch."""

import ast

from exportable.authoring import (
    Code,
    Edit,
    Edited,
    Fix,
    Helper,
    Hole,
    Kind,
    Replace,
    Template,
    assumed,
    outside_export,
    safe,
)
from exportable.syntax.nodes import contains, dotted, index_parts, integer, is_store, last_name, walk


def batched(code: Code, node: ast.For | ast.ListComp | ast.GeneratorExp) -> Fix | None:
    edits: list[Edit] = []
    if isinstance(node, ast.For):
        loop: ast.For | ast.comprehension = node
        element, results = _appended(code, node) or (None, None)
        edits.append(outside_export(node))
    elif isinstance(node, ast.ListComp) and len(node.generators) == 1 and not node.generators[0].ifs:
        loop, element, results = node.generators[0], node.elt, node
        statement = code.parent(node)
        if isinstance(statement, ast.Assign) and isinstance(name := statement.targets[0], ast.Name):
            uses = code.uses(name)
            results = uses[0] if len(uses) == 1 and len(statement.targets) == 1 and code.definition(uses[0]) else None
            edits.append(outside_export(statement))
    else:
        return None
    join = results and code.parent(results)
    if element is None or not isinstance(join, ast.Call) or not code.is_torch_call(join, "stack", "cat", "concat"):
        return None
    arguments = code.arguments(join, "tensors", "dim")
    if not arguments or set(arguments) - {"tensors", "dim"} or ("dim" in arguments and integer(arguments["dim"]) != 0):
        return None
    # The batch is indexed where the list is joined, so nothing may come between.
    if edits and code.after(code.statement(node))[:1] != [code.statement(join)]:
        return None
    samples = _Samples(code, loop)
    whole = samples.indexed(element, keeps_axis=last_name(join.func) != "stack")
    if whole is None or not code.is_pure(element) or not code.is_pure(loop.iter):
        return None
    edits.append(Replace(join, "{whole} if {exporting}() else {join}", whole=whole, join=join))
    title = "Index the whole batch at once during export"
    if all(code.value(tensor).is_tensor and code.value(tensor).proven for tensor in samples.tensors):
        return safe(title, *edits)
    names = " and ".join(dict.fromkeys(f"`{code.text(tensor)}`" for tensor in samples.tensors))
    return assumed(title, f"{names} are tensors, not lists", *edits)


def _appended(code: Code, loop: ast.For) -> tuple[ast.expr, ast.expr] | None:
    """For a loop that fills an empty list: what it appends, and the one later use of the list."""
    *steps, last = loop.body
    call = last.value if isinstance(last, ast.Expr) else None
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr == "append"):
        return None
    made = code.definition(call.func.value)
    if made is None or not isinstance(made.node, ast.Name) or loop.orelse or len(call.args) != 1:
        return None
    uses = code.uses(made.node)
    if not (isinstance(made.expression, ast.List) and not made.expression.elts and len(uses) == 2):
        return None
    if code.statement(made.node) not in code.before(loop):
        return None
    if not all(isinstance(step, ast.Assign) and dotted(step.targets[0]) and code.is_pure(step) for step in steps):
        return None
    for target in walk(loop.target, *steps):
        is_bound = is_store(target) and not isinstance(target, ast.Tuple)
        if is_bound and not (isinstance(target, ast.Name) and all(contains(loop, use) for use in code.uses(target))):
            return None
    return call.args[0], uses[1]


class _Samples:
    """What the variables of one loop stand for."""

    def __init__(self, code: Code, loop: ast.For | ast.comprehension) -> None:
        self.code, self.loop = code, loop
        self.counter: ast.AST | None = None
        self.count: ast.expr | None = None
        self.items: dict[ast.AST, ast.expr] = {}
        self.tensors: list[ast.expr] = []
        self.understood = self._bind(loop.target, loop.iter)

    def _bind(self, target: ast.expr, iterated: ast.expr) -> bool:
        name = self.code.qualified(iterated.func) if isinstance(iterated, ast.Call) else None
        if not isinstance(iterated, ast.Call) or name is None:
            self.items[target] = iterated
            return isinstance(target, ast.Name)
        parts, arguments = getattr(target, "elts", []), iterated.args
        if iterated.keywords:
            return False
        if name == "builtins.range" and len(arguments) == 1:
            self.counter, self.count = target, arguments[0]
            return True
        if name == "builtins.enumerate" and len(parts) == 2 and len(arguments) == 1:
            self.counter = parts[0]
            return self._bind(parts[1], arguments[0])
        return name == "builtins.zip" and len(parts) == len(arguments) and all(map(self._bind, parts, arguments))

    def _inlined(self, node: ast.expr) -> ast.expr:
        while (found := self.code.definition(node)) and found.expression and self._in_loop(found.node):
            node = found.expression
        return node

    def _in_loop(self, node: ast.AST) -> bool:
        return contains(self.loop if isinstance(self.loop, ast.For) else self.loop.target, node)

    def _is_counter(self, node: ast.expr | None) -> bool:
        found = self.code.definition(node) if node else None
        return found is not None and found.node is self.counter

    def _is_batch(self, node: ast.expr) -> bool:
        names = [name for name in walk(node) if isinstance(name, ast.Name)]
        outside = not any(self._in_loop(found.node) for name in names for found in self.code.definitions(name))
        return outside and self.code.value(node).kind in (Kind.TENSOR, Kind.UNKNOWN)

    def _sample(self, node: ast.expr) -> tuple[ast.expr, list[ast.expr]] | None:
        """The batch that an expression takes one sample of, and the rest of its index."""
        node = self._inlined(node)
        if (found := self.code.definition(node)) and found.node in self.items:
            return self.items[found.node], []
        if not isinstance(node, ast.Subscript):
            return None
        first, *rest = parts = index_parts(node)
        if self._is_counter(first):
            return node.value, rest
        inner = self._sample(node.value)
        return (inner[0], parts) if inner and all(map(_is_all, inner[1])) else None

    def _positions(self, node: ast.expr) -> Hole | None:
        node = self._inlined(node)
        if isinstance(node, ast.BinOp) and integer(node.right) is not None:
            left = self._positions(node.left)
            return left and Edited(node, Replace(node.left, "{left}", left=left))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "long":
            inner = self._positions(node.func.value)
            return inner and Template("{inner}.long()", inner=inner)
        batch, rest = self._sample(node) or (None, [])
        if batch is None or not all(map(_is_all, rest)) or not self._is_batch(batch):
            return None
        self.tensors.append(batch)
        return batch

    def indexed(self, element: ast.expr, keeps_axis: bool) -> Hole | None:
        """The call that gives all the elements stacked."""
        node: ast.expr | None = self._inlined(element)
        if keeps_axis and node:
            node = _without_new_axis(self.code, node)
        if node is None or not self.understood:
            return None
        if isinstance(node, ast.Call) and self.code.is_torch_call(node, "index_select"):
            given = self.code.arguments(node, "input", "dim", "index") or {}
            axis = integer(given.get("dim"))
            if len(given) != 3 or axis is None or axis < 0 or not (found := self._sample(given["input"])) or found[1]:
                return None
            batch, chosen = found[0], given["index"]
        else:
            found = self._sample(node)
            picks = [place for place, part in enumerate(found[1]) if not _is_all(part)] if found else []
            if found is None or len(picks) != 1:
                return None
            batch, axis, chosen = found[0], picks[0], found[1][picks[0]]
        self.tensors.append(batch)
        positions = self._positions(chosen)
        if positions is None or not self._is_batch(batch) or not set(self.items.values()) <= set(self.tensors):
            return None
        size_of = self.count and self.code.value(self.count).size_of
        if self.count and not (
            size_of and size_of[1] == 0 and any(self.code.same_value(size_of[0], t) for t in self.tensors)
        ):
            positions = Template("{positions}[:{count}]", positions=positions, count=self.count)
        text = "{each}({batch}, {positions}" + (f", {axis})" if axis else ")")
        return Template(text, each=Helper("samples", "_index_each"), batch=batch, positions=positions)


def _is_all(part: ast.expr) -> bool:
    return isinstance(part, ast.Slice) and not (part.lower or part.upper or part.step)


def _without_new_axis(code: Code, node: ast.expr) -> ast.expr | None:
    """The `x` of `x[None]` or `x.unsqueeze(0)`."""
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant) and node.slice.value is None:
        return node.value
    given = (
        code.arguments(node, "input", "dim")
        if isinstance(node, ast.Call) and code.is_torch_call(node, "unsqueeze")
        else None
    )
    return given["input"] if given and integer(given.get("dim")) == 0 else None
