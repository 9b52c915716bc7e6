"""Python reads a tensor that no input reaches, such as the switches of a searched network."""

import ast

from exportable.authoring import (
    DYNAMO,
    Code,
    Edit,
    Edited,
    Fix,
    Harm,
    Helper,
    Hole,
    Import,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    assumed,
    during_export,
)
from exportable.facts.flow import Definition
from exportable.facts.sizes.origins import reads_only_constants
from exportable.syntax.nodes import called, children, contains, dotted, index_parts, integer, walk

rule = Rule("constant-tensor", Harm.FAILS, DYNAMO)

_READING_METHODS = ("item", "tolist", "numpy")
_READING_BUILTINS = tuple(f"builtins.{name}" for name in "int float bool range min max any all".split())
_REGISTERED = ("Parameter", "Buffer")
_TAKE_MANY = ("tolist", "numpy", "any", "all", "min", "max")
_ASSUMES = "no input reaches this tensor, and it stays as it is at the export"


@rule.on(ast.If, ast.While, ast.IfExp, watched=True, precedence=40)
def test_of_a_constant(node: ast.If | ast.While | ast.IfExp, code: Code) -> Reports:
    yield from _report(code, node, [node.test])


@rule.on(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return, ast.Expr, ast.For, watched=True)
def constant_as_a_number(statement: ast.stmt, code: Code) -> Reports:
    yield from _report(code, statement, [part for part in children(statement) if isinstance(part, ast.expr)])


def _report(code: Code, node: ast.expr | ast.stmt, parts: list[ast.expr]) -> Reports:
    if not reads_only_constants(code, code.statement(node)):
        return
    tests = [each.test for each in walk(*parts) if isinstance(each, ast.IfExp)]  # each has a report of its own
    reads = [each for each in walk(*parts) if isinstance(each, ast.expr) and _is_read(code, each)]
    reads = [read for read in reads if not any(contains(test, read) for test in tests)]
    # In `self.table[self.index.item()].item()` the inner one goes first.
    reads = [read for read in reads if not any(other is not read and contains(read, other) for other in reads)]
    if reads:
        message = "Python needs the values of this constant tensor, and the exporter traces it without any"
        first, *others = filter(None, (_as_lists(code, reads), _worked_out(code, reads)))
        yield Report(node, message, first, fallbacks=others)


def _is_read(code: Code, node: ast.expr) -> bool:
    """Whether this is a tensor whose values Python takes."""
    if not (code.seen(node) and code.value(node).is_tensor):
        return False
    match code.parent(node):
        case ast.Attribute(attr=name):
            return name in _READING_METHODS
        case ast.Call(func=function):
            return code.qualified(function) in _READING_BUILTINS
        case ast.Subscript(value=container, slice=index):
            return index is node and not code.value(container).is_tensor
        case ast.Compare(ops=[ast.In() | ast.NotIn()]) | ast.BoolOp() | ast.UnaryOp(op=ast.Not()) | ast.Slice():
            return True
        case ast.comprehension(ifs=tests):
            return node in tests
        case holder:
            return getattr(holder, "test", None) is node


# The short way: a plain attribute is still a real tensor during export, and `tolist` can read it.


def _as_lists(code: Code, reads: list[ast.expr]) -> Fix | None:
    edits: list[Edit] = []
    for attribute in dict.fromkeys(_attribute_behind(code, read) for read in reads):
        if attribute is None or _is_registered(code, attribute):
            return None
        if (found := _used_as_lists(code, attribute, Template("{x}.tolist()", x=attribute))) is None:
            return None
        edits += found
    # TorchScript takes neither a `tolist` without a type, nor a choice between a list and a tensor.
    hidden = [during_export(edit, scripts=False) for edit in edits]
    return assumed("Read the tensor as lists during export", _ASSUMES, *hidden)


def _is_registered(code: Code, attribute: ast.Attribute) -> bool:
    """Whether it is a buffer or a parameter, which the exporter swaps for a tensor without data."""
    stores = code.attribute_stores(attribute)
    values = [getattr(other.parent(store), "value", None) for other, store in stores]
    return any(isinstance(store, ast.Call) for _, store in stores) or any(called(v) in _REGISTERED for v in values)


def _attribute_behind(code: Code, node: ast.expr | None) -> ast.Attribute | None:
    """The `self.table` of `self.table[i] > 0`, also by way of local names and loops."""
    match node:
        case ast.Subscript(value=inner) | ast.Attribute(value=inner, attr="data") | ast.Compare(left=inner):
            return _attribute_behind(code, inner) if code.value(inner).is_tensor else None
        case ast.Name() if definition := code.definition(node):
            return _attribute_behind(code, definition.expression or _iterated(definition))
        case ast.Attribute() if dotted(node):
            return node
    return None


def _iterated(definition: Definition) -> ast.expr | None:
    """The sequence that a loop's variable takes its items from."""
    if definition.kind != "loop":
        return None
    match definition.value, definition.position:
        case ast.Call(func=ast.Name(id="enumerate"), args=[items, *_]), (1,):
            return items
        case ast.Call(func=ast.Name(id="zip"), args=sequences), (int(at),) if at < len(sequences):
            return sequences[at]
        case items, ():
            return items
    return None


def _used_as_lists(code: Code, node: ast.expr, new: Hole) -> list[Edit] | None:
    """The edits by which a tensor can become `new`, which gives nested lists. None if it is used in any other way."""
    holder = code.parent(node)
    match holder:
        # self.table[i, j]   ->   self.table.tolist()[i][j]
        case ast.Subscript(value=tensor, ctx=ast.Load()) if tensor is node:
            if not all(integer(part) is not None or code.value(part).is_number for part in index_parts(holder)):
                return None
            if new is node and len(index_parts(holder)) == 1:
                return _used_as_lists(code, holder, holder)
            for part in index_parts(holder):
                new = Template("{items}[{index}]", items=new, index=part)
            return _used_as_lists(code, holder, new)
        case ast.Attribute(attr="data"):
            return _used_as_lists(code, holder, new)
        case ast.Attribute(attr="item" | "tolist") if isinstance(call := code.parent(holder), ast.Call):
            return [Replace(call, "{new}", new=new)]
    edits: list[Edit] = [] if new is node else [Replace(node, "{new}", new=new)]
    if name := _name_given(code, node):
        for use in code.uses(name):
            if (found := _used_as_lists(code, use, use) if code.definition(use) else None) is None:
                return None
            edits += found
        return edits
    return edits if _serves_as_a_number(code, node) else None


def _name_given(code: Code, node: ast.expr) -> ast.Name | None:
    """The variable that is assigned this value, or each of its items in turn."""
    holder, at = code.parent(node), None
    if isinstance(holder, ast.Call) and called(holder) in ("enumerate", "zip") and node in holder.args:
        at = 1 if called(holder) == "enumerate" else holder.args.index(node)
        holder = code.parent(holder)
    match holder:
        case ast.Assign(targets=[ast.Name() as name]) if at is None:
            return name
        case ast.For(target=target) | ast.comprehension(target=target) if node not in getattr(holder, "ifs", ()):
            names: list[ast.expr] = [target] if at is None else getattr(target, "elts", [])[at : at + 1]
            return names[0] if names and isinstance(names[0], ast.Name) else None
    return None


def _serves_as_a_number(code: Code, node: ast.expr) -> bool:
    if code.value(node).likely_rank != 0:
        return False
    match code.parent(node):
        # Python compares with `0.1` in float64, and torch in the tensor's own type.
        case ast.Compare(left=left, comparators=[other]) as test if left is node:
            limits = (seen.values if (seen := code.seen(other)) else None) or (code.value(other).constant,)
            is_whole = all(isinstance(limit, (int, float)) and limit * 2 % 1 == 0 for limit in limits)
            return is_whole and _is_read(code, test)
        case ast.BinOp(left=left, right=right):
            return bool(code.value(right if left is node else left).likely_rank)
    return _is_read(code, node) and not isinstance(code.parent(node), ast.Attribute)


# The general way, for buffers, parameters and whatever torch has worked out from them.


def _worked_out(code: Code, reads: list[ast.expr]) -> Fix:
    detached = {data: Replace(data, "{x}.detach()", x=data.value) for data in _data_before(code, reads)}
    edits = [edit for data, edit in detached.items() if not any(contains(read, data) for read in reads)]
    for read in reads:
        tensor: Hole = Edited(read, *(edit for data, edit in detached.items() if contains(read, data)))
        user = code.parent(read)
        call = code.parent(user) if isinstance(user, ast.Attribute) else None
        takes_many = isinstance(user, ast.Compare) or called(call or user) in _TAKE_MANY
        if not takes_many and code.value(read).likely_rank != 0:
            tensor = Template("{x}.reshape(())", x=tensor)
        values = Template("{f}({x})", f=Helper("constant_values", "_constant_values"), x=tensor)
        if called(call) == "numpy":
            values = _as_array(code, read, values)
        edits.append(during_export(Replace(call if isinstance(call, ast.Call) else read, values), scripts=False))
    title = "Work the values out from the real weights during export"
    return assumed(title, _ASSUMES, *edits)


def _as_array(code: Code, tensor: ast.expr, values: Template) -> Template:
    """The values as an array of the type that the tensor had in the run."""
    seen, array = code.seen(tensor), Import("numpy.array")
    if seen is None or len(seen.dtypes) != 1:
        return Template("{array}({values})", array=array, values=values)
    return Template(f'{{array}}({{values}}, "{min(seen.dtypes)}")', array=array, values=values)


def _data_before(code: Code, reads: list[ast.expr]) -> list[ast.Attribute]:
    """Each `.data` in the assignments and loops that these tensors come from. It hides a tensor from the tracer."""
    sources, found = list(reads), []
    for source in sources:
        for node in walk(source):
            if isinstance(node, ast.Name) and code.value(node).is_tensor:
                sources += [each.value for each in code.definitions(node) if each.value and each.value not in sources]
            elif isinstance(node, ast.Attribute) and node.attr == "data" and code.value(node.value).is_tensor:
                found.append(node)
    return list(dict.fromkeys(found))
