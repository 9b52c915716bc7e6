"""Translates the NumPy statements that feed one tensor into torch, for an arm that runs only during export."""

import ast
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from exportable.authoring import Code, Edit, Edited, Hole, Kind, Replace, Template
from exportable.facts.aliases import history
from exportable.syntax.nodes import bind, integer, last_name, start
from exportable_rules.graph._numpy_names import ENTRIES, FUNCTIONS, KEYWORDS, TYPES

_GENERIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Tuple, ast.List, ast.Starred, ast.Slice, ast.Subscript)
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return, ast.Expr)
_CASTS = ("float", "half", "long", "int", "bool", "type_as", "type")
_OF_TENSOR = "of a tensor"
"""The type of an array that was a tensor. The translation keeps it without knowing it."""


class Untranslatable(Exception):
    """Holds the code that has no translation."""


class _Term(NamedTuple):
    hole: Hole
    dtype: str | None = None
    """What NumPy would give it, or its items; None for what is not an array."""


def entered(code: Code, call: ast.AST) -> ast.expr | None:
    """The array that a call makes a tensor of."""
    if not (isinstance(call, ast.Call) and call.args):
        return None
    name = (code.qualified(call.func) or last_name(call.func) or "").rpartition(".")[2]
    if name not in ENTRIES or not code.is_torch_call(call, name):
        return None
    return call.args[0] if name == "from_numpy" or code.value(call.args[0]).kind is Kind.ARRAY else None


class Translation:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.exact = True
        self._statements: dict[ast.stmt, list[Replace]] = {}
        self._pending: list[ast.stmt] = []
        self._terms: dict[ast.expr, _Term] = {}

    def edits(self, statement: ast.stmt) -> list[Edit]:
        """Follows the arrays of a statement to where they are made and to everywhere that they are used."""
        self._pending.append(statement)
        while self._pending:
            if (statement := self._pending.pop()) not in self._statements:
                self._statements[statement] = self._statement(statement)
        runs: list[list[ast.stmt]] = []
        for statement in sorted((each for each, edits in self._statements.items() if edits), key=start):
            later = self.code.after(runs[-1][-1]) if runs else []
            between = later[: later.index(statement)] if statement in later else None
            if between is not None and all(each in self._statements for each in between):
                runs[-1] += [*between, statement]
            else:
                runs.append([statement])
        text = "if {exporting}():\n    {torch_arm}\nelse:\n    {numpy_arm}"
        return [
            Replace(
                run, text, torch_arm=Edited(run, *(e for each in run for e in self._statements[each])), numpy_arm=run
            )
            for run in runs
        ]

    def _refuse(self, node: ast.AST) -> Untranslatable:
        return Untranslatable(self.code.text(node).partition("\n")[0][:60])

    def _statement(self, statement: ast.stmt) -> list[Replace]:
        if not isinstance(statement, _SIMPLE) or statement.value is None:
            raise self._refuse(statement)
        targets = getattr(statement, "targets", None) or ([statement.target] if hasattr(statement, "target") else [])
        stores = [
            target for target in targets if isinstance(target, ast.Subscript) or isinstance(statement, ast.AugAssign)
        ]
        if self.term(statement.value).dtype and not any(self.term(target).dtype for target in stores):
            names = [name for target in targets for name in getattr(target, "elts", [target])]
            if not names or not all(isinstance(name, ast.Name) for name in names):
                raise self._refuse(statement)
        else:
            names = [target for target in stores if isinstance(target, ast.Name) and self.term(target).dtype]
        for name in names:
            for use in self.code.uses(name):
                if getattr(self.code.parent(use), "attr", None) not in ("shape", "ndim"):
                    self._pending.append(self.code.statement(use))
        return self._replacements([statement.value, *stores])

    def _replacements(self, nodes: Iterable[ast.expr]) -> list[Replace]:
        return [Replace(node, "{new}", new=new) for node in nodes if (new := self.term(node).hole) is not node]

    def _rebuilt(self, node: ast.expr, operands: Sequence[ast.expr]) -> Hole:
        return Edited(node, *edits) if (edits := self._replacements(operands)) else node

    def term(self, node: ast.expr) -> _Term:
        if node not in self._terms:
            self._terms[node] = _Term(node, _OF_TENSOR)  # what a loop's second turn sees of it
            self._terms[node] = self._term(node)
        return self._terms[node]

    def _term(self, node: ast.expr) -> _Term:
        if isinstance(node, ast.Name):
            return _Term(node, self._type_of_name(node))
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.Subscript) and self.code.qualified(node.value) == "numpy.mgrid":
            return self._grid(node)
        operands = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        if isinstance(node, ast.Attribute) and (dtype := self.term(node.value).dtype):
            if node.attr not in ("shape", "ndim", "T"):
                raise self._refuse(node)
            return _Term(self._rebuilt(node, operands), dtype if node.attr == "T" else None)
        if not any(self.term(operand).dtype for operand in operands):
            hidden = isinstance(node, (ast.ListComp, ast.GeneratorExp)) and any(
                self.term(g.iter).dtype for g in node.generators
            )
            if hidden or (self.code.value(node).kind is Kind.ARRAY and isinstance(node, ast.Attribute)):
                raise self._refuse(node)
            return _Term(self._rebuilt(node, operands))
        if not isinstance(node, _GENERIC):
            raise self._refuse(node)
        hole = self._rebuilt(node, operands)
        if isinstance(node, ast.Subscript):
            parts = getattr(node.slice, "elts", [node.slice])
            of_list = last_name(getattr(self.code.origin(node.value), "func", node)) == "meshgrid"
            if not of_list and any(isinstance(p, ast.Slice) and p.step and (integer(p.step) or 0) <= 0 for p in parts):
                raise self._refuse(node)
            return _Term(hole, self.term(node.value).dtype)
        dtype = self._together(operands)
        if isinstance(node, (ast.BinOp, ast.Compare)):
            self.exact &= dtype == "int64" and not isinstance(
                getattr(node, "op", None), (ast.Div, ast.FloorDiv, ast.Pow)
            )
            self.exact &= all(self.term(each).dtype or self.code.value(each).kind is Kind.INT for each in operands)
        if isinstance(node, ast.Compare):
            return _Term(hole, "bool")
        return _Term(hole, _real(dtype) if isinstance(getattr(node, "op", None), ast.Div) else dtype)

    def _type_of_name(self, name: ast.Name) -> str | None:
        types = []
        for found in history(self.code, name):
            may_be_array = found.value is not None and self._touches_numpy(found.value, set())
            dtype = self.term(found.value).dtype if found.value and may_be_array else None
            if found.kind != "augment":
                types.append(dtype)
            if dtype:
                self._pending.append(self.code.statement(found.node))
        if not all(types) and (any(types) or self.code.value(name).kind is Kind.ARRAY):
            raise self._refuse(name)
        return types[0] if types else None

    def _touches_numpy(self, node: ast.expr, seen: set[ast.AST]) -> bool:
        """Keeps the search away from the rest of the model."""
        if node in seen or entered(self.code, node):
            return False
        seen.add(node)
        if last_name(node) == "numpy" or (self.code.qualified(node) or "").startswith("numpy."):
            return True
        if isinstance(node, ast.Name):
            return any(found.value and self._touches_numpy(found.value, seen) for found in history(self.code, node))
        return any(
            self._touches_numpy(child, seen) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)
        )

    def _together(self, operands: Iterable[ast.expr]) -> str:
        """NumPy's promotion, for the types that models use."""
        operands = list(operands)
        types = {dtype for operand in operands if (dtype := self.term(operand).dtype)}
        types = types - {"bool"} or types or {"int64"}
        numbers = [self.code.value(operand) for operand in operands if not self.term(operand).dtype]
        fractional = any(Kind.FLOAT in (number.kind, number.item().kind) for number in numbers)
        if len(types) > 1:
            whole = all("int" in dtype for dtype in types)
            return (
                "float64" if not whole and types & {"float64", "int64", "int32"} else "int64" if whole else _OF_TENSOR
            )
        return _real(types.pop()) if fractional else types.pop()

    def _call(self, call: ast.Call) -> _Term:
        code, function = self.code, call.func
        if array := entered(code, call):
            return _Term(self._entry(call, array))
        receiver = function.value if isinstance(function, ast.Attribute) and code.meaning(function) is None else None
        name = code.qualified(function) or ""
        operands = [*([receiver] if receiver else []), *call.args, *(keyword.value for keyword in call.keywords)]
        if receiver and last_name(function) == "numpy":
            source = receiver
            while isinstance(source, ast.Call) and last_name(source.func) in ("cpu", "detach") and not source.args:
                source = getattr(source.func, "value", source.func)
            source = source.value if isinstance(source, ast.Attribute) and source.attr == "data" else source
            return _Term(Template("{tensor}.detach().cpu()", tensor=self.term(source).hole), _OF_TENSOR)
        if receiver and self.term(receiver).dtype:
            return self._numpy_call(call, last_name(function) or "", [receiver])
        has_arrays = any(self.term(operand).dtype for operand in operands)
        if name.startswith("numpy.") and (has_arrays or code.value(call).kind is Kind.ARRAY):
            return self._numpy_call(call, name.removeprefix("numpy."), [])
        if name in ("builtins.list", "builtins.tuple", "builtins.abs") and has_arrays:
            return _Term(self._rebuilt(call, operands), self._together(operands))
        if has_arrays or code.value(call).kind is Kind.ARRAY:
            raise self._refuse(function)
        return _Term(self._rebuilt(call, operands))

    def _entry(self, call: ast.Call, array: ast.expr) -> Hole:
        term = self.term(array)
        if term.dtype is None or len(call.args) > 1 or any(k.arg not in ("dtype", "device") for k in call.keywords):
            raise self._refuse(array if term.dtype is None else call)
        name = (self.code.qualified(call.func) or last_name(call.func) or "").rpartition(".")[2]
        options = {str(keyword.arg): keyword.value for keyword in call.keywords}
        text = "{array}" + ENTRIES[name] + (".clone()" if name == "tensor" else "")
        recast = getattr(self.code.parent(call), "attr", None) in _CASTS
        if name == "new_tensor" and isinstance(call.func, ast.Attribute):
            text, options["like"] = text + ".to({like})", call.func.value
        elif term.dtype == "float64" and not (ENTRIES[name] or recast or "dtype" in options):
            text += ".double()"
        if call.keywords:
            text += ".to(" + ", ".join(f"{keyword.arg}={{{keyword.arg}}}" for keyword in call.keywords) + ")"
        return Template(text, array=term.hole, **options)

    def _dtype(self, node: ast.expr) -> tuple[str, str]:
        """A type's name in NumPy, and torch's spelling of the type to compute in: runtimes lack much for float64."""
        written = node.value if isinstance(node, ast.Constant) else (self.code.qualified(node) or "").rpartition(".")[2]
        if written not in TYPES:
            raise self._refuse(node)
        dtype = TYPES[str(written)]
        self.exact &= dtype != "float64"
        return dtype, "{torch}." + dtype.replace("float64", "float32")

    def _grid(self, node: ast.Subscript) -> _Term:
        holes: dict[str, Hole] = {}
        ranges = []
        for axis, part in enumerate(getattr(node.slice, "elts", [])):
            if not isinstance(part, ast.Slice) or part.upper is None or (part.step and integer(part.step) is None):
                raise self._refuse(node)
            holes[f"bounds{axis}"] = [part.lower or 0, part.upper, *([part.step] if part.step else [])]
            ranges.append(f"{{torch}}.arange({{bounds{axis}}})")
        if not ranges:
            raise self._refuse(node)
        grid = "{torch}.meshgrid(" + ", ".join(ranges) + ', indexing="ij")'
        unpacked = isinstance(getattr(self.code.parent(node), "targets", [None])[0], ast.Tuple)
        return _Term(Template(grid if unpacked else f"{{torch}}.stack({grid})", **holes), "int64")

    def _numpy_call(self, call: ast.Call, name: str, receiver: list[ast.expr]) -> _Term:
        if name in ("meshgrid", "einsum") or (receiver and name in ("reshape", "transpose") and len(call.args) > 1):
            return self._variadic(call, name, receiver)
        if name in TYPES and len(call.args) == 1 and self.term(call.args[0]).dtype:
            return self._cast(call.args[0], call.func)
        if name in ("astype", "array", "asarray") and (given := bind(call, ["a", "dtype"], receiver)):
            if self.term(given["a"]).dtype is None or isinstance(given["a"], (ast.List, ast.Tuple)):
                return self._new_array(given["a"], given.get("dtype"))
            if "dtype" in given:
                return self._cast(given["a"], given["dtype"])
        if name in ("maximum", "minimum") and len(call.args) == 2 and not call.keywords:
            array, limit = sorted(call.args, key=lambda operand: not self.term(operand).dtype)
            if not self.term(limit).dtype:
                text = "{array}.clamp(" + ("min" if name == "maximum" else "max") + "={limit})"
                return _Term(Template(text, array=self.term(array).hole, limit=limit), self._together(call.args))
        for form in FUNCTIONS.get(name, ()):
            positional, _, named = form.parameters.partition("*")
            given = bind(call, positional.split(), receiver)
            holes = set(re.findall(r"{(\w+)}", form.torch)) - {"torch", "math"}
            if given is None or not holes <= set(given) <= {*positional.split(), *named.split()}:
                continue
            extra = [key for key in given if key not in holes]
            dtype, spelled = self._dtype(given.pop("dtype")) if "dtype" in given else ("", "")
            options = "".join(f", {KEYWORDS[key]}=" + (spelled if key == "dtype" else f"{{{key}}}") for key in extra)
            together = self._together(given[key] for key in holes - {"condition", "axis", "shape"})
            dtype = dtype or {"same": together, "real": _real(together)}.get(form.result, form.result)
            self.exact &= form.exact and dtype != "float64"
            text = form.torch[:-1] + options + ")" if options else form.torch
            return _Term(Template(text, **{key: self._operand(node) for key, node in given.items()}), dtype)
        raise self._refuse(call.func)

    def _operand(self, node: ast.expr) -> Hole:
        """A tensor that is handed to NumPy as it is needs no change."""
        if isinstance(node, ast.Call) and self.code.qualified(node.func) == "builtins.range":
            return Template("{torch}.arange({bounds})", bounds=node.args)
        return self.term(node).hole

    def _variadic(self, call: ast.Call, name: str, receiver: list[ast.expr]) -> _Term:
        options = {keyword.arg: keyword.value for keyword in call.keywords}
        if set(options) - {"indexing"}:
            raise self._refuse(call)
        holes: dict[str, Hole] = {"operands": [self._operand(argument) for argument in call.args]}
        if receiver:
            text, holes["a"] = (
                "{a}." + name.replace("transpose", "permute") + "({operands})",
                self.term(receiver[0]).hole,
            )
        elif name == "meshgrid":
            text, holes["order"] = "{torch}.meshgrid({operands}, indexing={order})", options.get("indexing", '"xy"')
        else:
            text, self.exact = "{torch}.einsum({operands})", False
        return _Term(Template(text, **holes), self._together(receiver or call.args))

    def _cast(self, array: ast.expr, to: ast.expr) -> _Term:
        dtype, spelled = self._dtype(to)
        return _Term(Template("{array}.to(" + spelled + ")", array=self.term(array).hole), dtype)

    def _new_array(self, items: ast.expr, to: ast.expr | None) -> _Term:
        """`np.array` of a tensor, of numbers, or of a list of arrays."""
        self.exact = False
        if self.code.value(items).is_tensor:
            text, dtype = "{items}.clone()", _OF_TENSOR
        else:
            text = "{torch}.stack({items})" if self.term(items).dtype else "{torch}.tensor({items})"
            dtype = self._together([items])
        if to is not None:
            dtype, spelled = self._dtype(to)
            text += f".to({spelled})"
        return _Term(Template(text, items=self.term(items).hole), dtype)


def _real(dtype: str) -> str:
    return "float64" if "int" in dtype or dtype == "bool" else dtype
