"""Translates calls of NumPy's functions, and of an array's methods, into torch."""

from __future__ import annotations

import ast
import re
from typing import cast

from exportable.syntax.nodes import bind, integer, names_in, walk
from exportable_rules.graph._array_expressions import Expressions
from exportable_rules.graph._array_tables import tabulated
from exportable_rules.graph._array_terms import (
    OF_TENSOR,
    SIZES,
    WIDE,
    ArrayExpression,
    built,
    is_whole,
    promoted,
    real,
    with_children,
)
from exportable_rules.graph._numpy_names import FUNCTIONS, KEYWORDS, TYPES, Function

_ARRAY_PARAMETERS = ("a", "b", "arrays", "values", "condition", "x", "y", "a_min", "a_max")
_ALIKE = "arange zeros ones stack concatenate vstack hstack reshape ravel flatten copy".split()
"""Those that torch has for every rank, and for every way to give a size."""
_COPIES = ("flatten", "ravel", "broadcast_to", "asarray", "ascontiguousarray")


class Calls(Expressions):
    def other_call(self, call: ast.Call) -> ArrayExpression:
        """A call that is not NumPy's."""
        return self.plain(call)

    def call(self, call: ast.Call) -> ArrayExpression:
        code, function = self.code, call.func
        name = code.qualified(function) or ""
        if name.startswith("numpy."):
            return self.numpy_call(call, name.removeprefix("numpy."), [])
        if isinstance(function, ast.Attribute) and code.meaning(function) is None:
            if function.attr == "numpy" and not call.args:
                tensor = self.term(function.value).node
                data = [each for each in walk(tensor) if isinstance(each, ast.Attribute) and each.attr == "data"]
                detached: dict[ast.AST, ast.AST] = {each: built("{x}.detach()", x=each.value) for each in data}
                return ArrayExpression(cast(ast.expr, with_children(tensor, detached)), OF_TENSOR)
            if (receiver := self.term(function.value)).dtype and not receiver.depth:
                return self.numpy_call(call, function.attr, [function.value])
        if name == "builtins.len" and len(call.args) == 1 and (term := self.term(call.args[0])).dtype:
            return ArrayExpression(
                built("len({a})" if term.depth or term.dtype == SIZES else "{a}.shape[0]", a=term.node)
            )
        return self.other_call(call)

    def numpy_call(self, call: ast.Call, name: str, receiver: list[ast.expr]) -> ArrayExpression:
        if name in ("meshgrid", "einsum") or (receiver and name in ("reshape", "transpose") and len(call.args) > 1):
            return self._variadic(call, name, receiver)
        if name in TYPES and len(call.args) == 1:
            return self._converted(call.args[0], call.func) if self.is_array(call.args[0]) else self.plain(call)
        if name in ("astype", "array", "asarray") and (given := bind(call, ["a", "dtype"], receiver)):
            is_copy = (
                "dtype" not in given and (old := self.term(given["a"])).dtype not in (None, SIZES) and not old.depth
            )
            if set(given) <= {"a", "dtype"} and not is_copy:
                return self._converted(given["a"], given.get("dtype"))
        if name in ("maximum", "minimum") and len(call.args) == 2 and sum(map(self.is_array, call.args)) == 1:
            terms, dtype = self.together(call.args)
            array, limit = sorted(terms, key=lambda term: not term.dtype)
            return ArrayExpression(
                built("{a}.clamp(" + ("min" if name == "maximum" else "max") + "={b})", a=array.node, b=limit.node),
                dtype,
            )
        for form in FUNCTIONS.get(name, ()):
            positional, _, named = form.parameters.partition("*")
            given = bind(call, positional.split(), receiver)
            holes = set(re.findall(r"{(\w+)}", form.torch)) - {"torch", "math", "type"}
            if given is not None and holes <= set(given) <= {*positional.split(), *named.split()}:
                if "keepdims" in given and "axis" not in given:  # torch has no such form
                    break
                operands = [given[key] for key in _ARRAY_PARAMETERS if key in given]
                if operands and not any(map(self.is_array, operands)):
                    return self.plain(call)
                if name not in _ALIKE or ("arrays" in given and self.term(given["arrays"]).depth != 1):
                    self.doubts.append(f"torch takes these arguments of `{name}` as NumPy does")
                is_view = form.exact and list(holes & {"a", "values"}) == ["a"] and self.term(given["a"]).shared
                return self._function(form, given, holes)._replace(shared=name in _COPIES or is_view)
        raise self.refuse(call.func)

    def _function(self, form: Function, given: dict[str, ast.expr], holes: set[str]) -> ArrayExpression:
        asked = self.dtype(given.pop("dtype")) if "dtype" in given else None
        operands = {key: node for key, node in given.items() if key in _ARRAY_PARAMETERS and key != "condition"}
        nodes = {key: self.term(node).node for key, node in given.items()}
        if "arrays" in operands and not self.term(given["arrays"]).dtype:
            raise self.refuse(given["arrays"])
        if "values" in operands or "arrays" in operands:
            terms = [self.array(node) for node in operands.values()]
            dtype = promoted(str(term.dtype) for term in terms)
        elif operands:
            terms, dtype = self.together(list(operands.values()), form.result == "real")
        else:
            numbers = [node for key, node in given.items() if key in ("start", "stop", "step", "fill_value")]
            terms, dtype = [], promoted(map(self.number_type, numbers))
        if "fill_value" in given and self.code.value(given["shape"]).is_number:
            nodes["shape"] = built("({size},)", size=nodes["shape"])
        nodes |= {key: term.node for key, term in zip(operands, terms, strict=True)}
        dtype = {"same": dtype, "real": real(dtype)}.get(form.result, form.result)
        if not form.exact or (not is_whole(dtype) and "stop" in given):
            self.rounds()
        options = "".join(f", {KEYWORDS[key]}={{{key}}}" for key in given if key not in holes)
        is_made_wide = not operands and not is_whole(dtype) and self.precise
        text = form.torch
        if "{type}" in text:
            text = f"({text}).to({{asked}})" if asked else text
        elif asked or is_made_wide:
            options += ", dtype={asked}"
        text = text[:-1] + options + ")" if options else text
        wide = self.spelled("float64")
        text = self._counted(text, given) if form.torch.startswith("{torch}.arange(") and "start" in given else text
        return ArrayExpression(
            built(text, type=wide, asked=asked.node if asked else wide, **nodes), asked.dtype if asked else dtype
        )

    def _counted(self, text: str, given: dict[str, ast.expr]) -> str:
        """torch raises for a range that ends before it starts, where NumPy gives nothing."""
        if integer(given["start"]) != 0:
            self.doubts.append("no range ends before it starts")
        # The centres of cells: an input may be smaller than half of one.
        is_offset = "step" in given and names_in(given["start"]) & names_in(given["step"])
        return text.replace("{stop}", "{stop} + {step}") + "[:-1]" if is_offset else text

    def _variadic(self, call: ast.Call, name: str, receiver: list[ast.expr]) -> ArrayExpression:
        options = {keyword.arg: keyword.value for keyword in call.keywords}
        if set(options) - {"indexing"}:
            raise self.refuse(call)
        if receiver:
            term, sizes = self.array(receiver[0]), [self.term(argument).node for argument in call.args]
            return term._replace(
                node=built("{a}." + name.replace("transpose", "permute") + "({sizes})", a=term.node, sizes=sizes)
            )
        operands = call.args[1:] if name == "einsum" else call.args
        terms = [self.array(argument) for argument in operands]
        dtype = promoted(str(term.dtype) for term in terms)
        if not (same := len({term.dtype for term in terms}) == 1):  # both take one type only
            self.doubts.append("the arrays of a grid or product may share one type")
        nodes = [
            t.node
            if same or t.dtype in ("float64", WIDE)
            else built("{a}.to({type})", a=t.node, type=self.spelled("float64"))
            for t in terms
        ]
        if name == "einsum":
            self.rounds()
            return ArrayExpression(built("{torch}.einsum({operands})", operands=[call.args[0], *nodes]), dtype)
        order = options.get("indexing", ast.Constant("xy"))
        return ArrayExpression(
            built("{torch}.meshgrid({operands}, indexing={order})", operands=nodes, order=order), dtype, 1, True
        )

    def _converted(self, items: ast.expr, to: ast.expr | None) -> ArrayExpression:
        """`astype`, or `np.array` of a shape, a tensor, numbers or a list of arrays."""
        asked = self.dtype(to) if to else None
        if table := tabulated(self.code, items, self.spelled("float64")):
            self.rounds()
            return _cast(ArrayExpression(table, WIDE), asked) if asked else ArrayExpression(table, WIDE)
        term, value = self.term(items), self.code.value(items)
        is_sizes = term.dtype == SIZES or (not term.dtype and value.sized and self.number_type(items) == "int64")
        if is_sizes and not term.depth and (asked is None or is_whole(asked.dtype)):
            return ArrayExpression(term.node, SIZES)
        if term.depth == 1 and term.dtype != SIZES:
            term = ArrayExpression(built("{torch}.stack({a})", a=term.node), term.dtype)
        elif term.depth:
            raise self.refuse(items)
        elif value.is_tensor:
            term = ArrayExpression(built("{a}.clone()", a=term.node), OF_TENSOR)
        elif (
            not term.dtype
            and all(type(getattr(each, "value", 0)) is int for each in walk(items))
            and not names_in(items)
        ):
            term = ArrayExpression(built("{torch}.tensor({a})", a=term.node), "int64")
        else:
            term = self.array(items)._replace(shared=bool(term.dtype))
        return term if asked is None else _cast(term, asked)


def _cast(term: ArrayExpression, to: ArrayExpression) -> ArrayExpression:
    match term.node:
        case ast.Call(ast.Attribute(ast.Name("__torch__"), "zeros" | "ones" as name), [shape]):
            return ArrayExpression(
                built("{torch}." + name + "({shape}, dtype={type})", shape=shape, type=to.node), to.dtype
            )
    may_not_copy = term.dtype in (to.dtype, OF_TENSOR) or (term.dtype, to.dtype) == (WIDE, "float64")
    return ArrayExpression(built("{a}.to({type})", a=term.node, type=to.node), to.dtype, shared=may_not_copy)
