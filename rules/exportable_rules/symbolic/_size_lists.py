"""Follows the small tensors and arrays of sizes through one function, and makes each a list of Python's numbers."""

from __future__ import annotations

import ast
from dataclasses import replace

from exportable.authoring import Code, Edit, Helper, Hole, Kind, Replace, Template, joined
from exportable.syntax.nodes import called, integer
from exportable_rules.symbolic._size_vectors import Source, Vector, elementwise

_MAKERS = ("numpy.array", "numpy.asarray", "torch.tensor", "torch.as_tensor")
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%", ast.Div: "/"}
_WHOLE_TYPES = ("builtins.int", "numpy.int64", "numpy.int32", "torch.long", "torch.int64", "torch.int32", "torch.int")
_MAKE_TENSORS = ("from_numpy", "tensor", "as_tensor", "new_tensor", "Tensor", "FloatTensor", "LongTensor")


class NoTranslation(Exception):
    """The sizes go somewhere that a list cannot, or Python would round them otherwise."""


class SizeLists:
    def __init__(self, code: Code) -> None:
        self._code = code
        self.makers: list[ast.Call] = []
        """The calls that make the tensors and arrays which take part."""
        self._known: dict[ast.expr, Vector | Template | None] = {}
        self._pending: list[ast.expr] = []
        self.has_variables = False
        """Whether some variable now holds a list."""

    def is_maker(self, call: ast.Call) -> bool:
        is_whole = all(each.arg == "dtype" and self._is_whole_type(each.value) for each in call.keywords)
        return self._code.qualified(call.func) in _MAKERS and len(call.args) == 1 and is_whole

    def edits_from(self, maker: ast.Call) -> list[Edit]:
        """The edits for all that is worked out from an array, and for all else that goes into that."""
        if self._translated(maker) is None:
            raise NoTranslation
        edits: dict[ast.expr, Edit | None] = {}
        self._pending.append(maker)
        for node in self._pending:
            while isinstance(self._translated(node), Vector) and (outer := self._step_from(node)):
                node = outer
            if node not in edits:
                edits[node] = self._edit(node)
        return list(filter(None, edits.values()))

    def _step_from(self, node: ast.expr) -> ast.expr | None:
        """The operation on a node, if it has a translation."""
        outer = self._code.parent(node)
        outer = self._code.parent(outer) if isinstance(outer, ast.Attribute) else outer
        return outer if isinstance(outer, ast.expr) and self._translated(outer) else None

    def _edit(self, node: ast.expr) -> Edit | None:
        """For an expression that nothing translated takes further."""
        result = self._translated(node)
        if isinstance(result, Template):
            is_same = called(node) in ("list", "tuple") and isinstance(getattr(node, "args", [None])[0], ast.Name)
            return None if is_same else Replace(node, result)
        if result is None:
            raise NoTranslation
        is_plain = result.is_whole and not (result.is_floating or result.in_torch)
        match self._code.parent(node):
            case ast.Assign(targets=[ast.Name() as name]) if result.sources or not is_plain:
                self.has_variables = True
                self._pending += self._code.uses(name)
            case user if not is_plain or (result.sources and not self._takes_a_list(user)):
                raise NoTranslation
        return None if result.is_as_written else Replace(node, "{new}", new=result.python())

    def _takes_a_list(self, user: ast.AST | None) -> bool:
        """Where the array leaves the function, only a run can show that a list does as well."""
        code = self._code
        if isinstance(user, (ast.Starred, ast.For, ast.comprehension)) or called(user) in ("zip", "enumerate", "len"):
            return True
        if isinstance(user, ast.Assign):
            return all(isinstance(target, ast.Tuple) for target in user.targets)
        if isinstance(user, (ast.keyword, ast.Tuple)):
            return self._takes_a_list(code.parent(user))
        if isinstance(user, ast.Call):
            is_foreign = (code.qualified(user.func) or "torch").partition(".")[0] != "torch"
            return code.watched and not is_foreign and called(user) not in _MAKE_TENSORS
        return code.watched and isinstance(user, ast.Return)

    # What an expression becomes: a vector while it is a tensor or an array, and a template once it has been read out

    def _translated(self, node: ast.expr) -> Vector | Template | None:
        if node not in self._known:
            self._known[node] = None
            self._known[node] = self._translation(node)
        return self._known[node]

    def _vector(self, node: ast.expr | None) -> Vector | None:
        result = self._translated(node) if node else None
        return result if isinstance(result, Vector) else None

    def _translation(self, node: ast.expr) -> Vector | Template | None:
        match node:
            case ast.Name(ctx=ast.Load()):
                return self._variable(node)
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                return self._arithmetic(_OPERATORS[type(operator)], left, right)
            case ast.UnaryOp(op=ast.USub(), operand=operand) if sizes := self._vector(operand):
                return elementwise("-{a}", sizes, is_whole=sizes.is_whole, is_floating=sizes.is_floating)
            case ast.Subscript(value=array, slice=index, ctx=ast.Load()) if sizes := self._vector(array):
                return self._subscript(node, sizes, index) if sizes.sources else None
            case ast.Call() if self.is_maker(node):
                return self._made(node)
            case ast.Call(keywords=[]):
                return self._call(node)
        return None

    def _variable(self, name: ast.Name) -> Vector | None:
        definition = self._code.definition(name)
        if not (definition and definition.expression and (sizes := self._vector(definition.expression))):
            return None
        if not sizes.sources and sizes.is_whole and not (sizes.is_floating or sizes.in_torch):
            return None  # a plain int by now
        self._pending.append(definition.expression)
        if sizes.sources:
            held = Vector.of(Source(name.id, name, is_list=True), sizes.is_whole)
        else:
            held = Vector.number(name, sizes.is_whole)
        return replace(held.like(sizes), is_as_written=True)

    def _made(self, call: ast.Call) -> Vector | None:
        """np.array([h, w]), torch.tensor(x.shape[2:]), torch.tensor(w / 8)"""
        code, data = self._code, call.args[0]
        items: list[ast.expr] = getattr(data, "elts", [data])
        is_whole = all(code.value(item).kind is Kind.INT for item in items)
        if not code.is_pure(data):
            return None
        sizes = self._sequence(data)
        if sizes is None and (is_whole or (not call.keywords and all(map(self._is_quotient, items)))):
            is_listed = isinstance(data, (ast.List, ast.Tuple))
            source = Source(code.text(data), data, tuple(items))
            sizes = Vector.of(source, is_whole) if is_listed else Vector.number(data, is_whole)
        if sizes is None:
            return None
        self.makers.append(call)
        return replace(sizes, in_torch=(code.qualified(call.func) or "").startswith("torch"), is_as_written=False)

    def _sequence(self, node: ast.expr) -> Vector | None:
        """A shape, or a sequence of integers that is not written out."""
        value = self._code.value(node)
        rows = value.seen.values if value.seen and value.kind is Kind.SEQUENCE else ()
        has_ints = bool(rows) and all(isinstance(row, tuple) and {*map(type, row)} == {int} for row in rows)
        if value.kind is Kind.SHAPE or (has_ints and not isinstance(node, (ast.List, ast.Tuple))):
            return Vector.of(Source(self._code.text(node), node), is_whole=True)
        return None

    def _operand(self, node: ast.expr) -> Vector | None:
        """Also a Python number, and a sequence or array of integers that stays as it is."""
        code, value = self._code, self._code.value(node)
        if sizes := self._vector(node):
            return sizes
        if not code.is_pure(node):
            return None
        if value.is_number:
            return Vector.number(node, value.kind is Kind.INT)
        # self.grid, a constant array   ->   self.grid.tolist()
        seen = value.seen if value.kind is Kind.ARRAY and isinstance(node, ast.Attribute) else None
        if seen and seen.ranks == {1} and seen.dtypes <= {"int32", "int64"} and seen.sizes != (1,):
            return Vector.of(Source(code.text(node), Template("{x}.tolist()", x=node), is_list=True), is_whole=True)
        return self._sequence(node)

    def _arithmetic(self, sign: str, left: ast.expr, right: ast.expr) -> Vector | None:
        a, b = self._operand(left), self._operand(right)
        # NumPy's work on a constant array alone, as in `self.grid - 1`, comes along if sizes meet its result.
        if not (a and b and (a.sources or b.sources or self._vector(left) or self._vector(right))):
            return None
        if not any(self._vector(side) or self._code.value(side).kind is Kind.ARRAY for side in (left, right)):
            return None
        are_whole, divides = a.is_whole and b.is_whole, sign == "/"
        # In float32, only one division of whole numbers rounds as Python's does.
        is_one_division = divides and all(v.is_whole or self._is_whole(side) for v, side in ((a, left), (b, right)))
        if (a.in_torch or b.in_torch) and not (are_whole or is_one_division):
            return None
        is_floating = a.is_floating or b.is_floating or divides
        result = elementwise(f"{{a}} {sign} {{b}}", a, b, is_whole=are_whole and not divides, is_floating=is_floating)
        is_as_written = not result.sources and a.is_as_written and b.is_as_written
        return replace(result, ratio=(a, b) if divides and are_whole else None, is_as_written=is_as_written)

    def _subscript(self, node: ast.Subscript, sizes: Vector, index: ast.expr) -> Vector | None:
        if isinstance(index, ast.Slice):
            part = Template("{items}[{index}]", items=sizes.python(), index=index)
            cut = Vector.of(Source(self._code.text(node), part, is_list=True), sizes.is_whole)
            return replace(cut.like(sizes), is_as_written=sizes.is_as_written)
        if (at := integer(index)) is not None:
            return sizes.item(at)
        return sizes.item(index) if self._code.value(index).kind is Kind.INT and self._code.is_pure(index) else None

    def _call(self, call: ast.Call) -> Vector | Template | None:
        code = self._code
        module, _, name = (code.qualified(call.func) or "").rpartition(".")
        if module:
            array, others = next(iter(call.args), None), call.args[1:]
        else:
            array, others, name = getattr(call.func, "value", None), call.args, called(call)
        if module == "numpy" and name in ("maximum", "minimum") and array and len(others) == 1:
            a, b = self._operand(array), self._operand(others[0])
            if not (a and b and a.is_whole and b.is_whole and (self._vector(array) or self._vector(others[0]))):
                return None
            return elementwise(name[:3] + "({a}, {b})", a, b, is_whole=True, is_floating=a.is_floating or b.is_floating)
        sizes = self._vector(array)
        if name in ("astype", "to") and len(others) == 1 and self._is_whole_type(others[0]):
            name, others = "long", []
        if sizes is None or others or module not in ("", "builtins", "numpy", "torch"):
            return None
        return _read_out(name, sizes) if module == "builtins" else _applied(name, sizes)

    def _is_whole_type(self, node: ast.expr) -> bool:
        return self._code.qualified(node) in _WHOLE_TYPES

    def _is_whole(self, node: ast.expr) -> bool:
        value = self._code.value(node)
        return value.kind is Kind.INT or (isinstance(value.constant, float) and value.constant.is_integer())

    def _is_quotient(self, node: ast.expr) -> bool:
        match node:
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                return self._is_whole(left) and self._is_whole(right)
        return False


def _applied(name: str, sizes: Vector) -> Vector | Template | None:
    """A method, or a function of NumPy or torch."""
    if name in ("ceil", "floor", "round", "rint", "long", "int"):
        is_floating = sizes.is_floating and name not in ("long", "int")
        return replace(_rounded(name, sizes), is_floating=is_floating, ratio=None, is_as_written=False)
    if name == "float" and sizes.is_whole:
        return replace(sizes, is_floating=True, is_as_written=False)
    if name in ("min", "max", "sum", "prod") and sizes.sources and (sizes.is_whole or name in ("min", "max")):
        return replace(Vector.number(_reduced(name, sizes), sizes.is_whole).like(sizes), is_as_written=False)
    if name == "item" and not sizes.sources and sizes.is_floating:
        return replace(sizes, is_as_written=False)  # a float has to reach an `int` yet
    if not sizes.is_floating and (name == "tolist" or (name == "item" and not sizes.sources)):
        return Template("{numbers}", numbers=sizes.python())
    return None


def _rounded(name: str, sizes: Vector) -> Vector:
    if sizes.is_whole:
        return sizes
    # np.floor(a / b)   ->   a // b
    if sizes.ratio and name == "floor":
        return elementwise("{a} // {b}", *sizes.ratio, is_whole=True, is_floating=True)
    function = {"ceil": "{math}.ceil", "floor": "{math}.floor", "round": "round", "rint": "round"}.get(name, "int")
    return elementwise(function + "({a})", sizes, is_whole=True, is_floating=True)


def _reduced(name: str, sizes: Vector) -> Hole:
    length = max(len(source.items or ()) for source in sizes.sources)
    if name == "prod" and length:
        return joined(" * ", [sizes.item(at).python() for at in range(length)])
    if name == "prod":
        return Template("{f}({items})", f=Helper("size_math", "_product"), items=sizes.python())
    return Template(name + "({items})", items=sizes.python())


def _read_out(builtin: str, sizes: Vector) -> Template | None:
    if builtin == "int" and not sizes.sources:
        return Template("{n}" if sizes.is_whole else "int({n})", n=sizes.python())
    if builtin in ("tuple", "list") and sizes.sources and not (sizes.is_floating or sizes.in_torch):
        return Template("{items}" if builtin == "list" else "tuple({items})", items=sizes.python())
    return None
