"""How each of torch's operations, and a layer, is called on all the turns of a loop at once."""

from __future__ import annotations

import ast

from exportable.authoring import Edited, Helper, Hole, Kind, Replace, Template
from exportable.facts.effects import has_effects
from exportable.facts.inference.layers import layer_name
from exportable.facts.inference.operators import ELEMENTWISE
from exportable.syntax.nodes import Function, bind, dotted, integer, last_name, names_in, without_docstring
from exportable_rules.graph._batching import Batched, Batcher, separate, with_first_axis
from exportable_rules.graph._joins import moved, unsupported
from exportable_rules.graph._loops import Loop

_ON_FIRST_OPERAND = "to type type_as tril triu linear layer_norm embedding one_hot".split()
"""These keep to the last axes, or to each element."""
_ON_BATCHES = "conv1d conv2d conv3d interpolate pad avg_pool1d avg_pool2d max_pool1d max_pool2d adaptive_avg_pool2d"
_REDUCTIONS = "sum mean amax amin max min prod logsumexp argmax argmin any all std var norm".split()
_AXIS_PLACES = {
    **dict.fromkeys([*_REDUCTIONS, *"softmax log_softmax cumsum sort argsort flip unsqueeze squeeze".split()], 0),
    **dict.fromkeys(["norm", "normalize", "topk", "roll"], 1),
}
"""Where `dim` stands, after the tensor."""
_DEFAULT_AXES = {"topk": -1, "sort": -1, "argsort": -1, "normalize": 1}
_ON_LAST_AXES = {"Linear", "LayerNorm", "Embedding", "ReLU", "GELU", "SiLU", "Tanh", "Sigmoid", "Dropout", "Identity"}
_STAND_INS = {"_sym_int": "int", "_sym_item": "item", "_sym_max": "max", "_sym_min": "min", "_sym_round": "round"}
"""What the size rules write for builtins, where they were there first."""
_SPLIT = Helper("loops", "_split_first")
_NEUTRAL = {"sum": "0", "mean": "0", "amax": '-float("inf")', "amin": 'float("inf")'}


class CallBatcher(Batcher):
    def __init__(self, loop: Loop) -> None:
        super().__init__(loop)
        self.layers: list[ast.expr] = []
        """Those that are trusted to treat each sample of a batch alone."""

    def call(self, call: ast.Call) -> Batched:
        code = self.code
        qualified = code.qualified(call.func) or ""
        name = qualified.rpartition(".")[2] or last_name(call.func) or ""
        if any(isinstance(each, ast.Starred) for each in call.args) or not all(k.arg for k in call.keywords):
            raise unsupported(code, call)
        if qualified.startswith("builtins."):
            return self._builtin(call, name)
        if isinstance(call.func, ast.Name) and name in _STAND_INS:
            return self._builtin(call, _STAND_INS[name])
        if code.value(call.func).kind is Kind.LAYER and not self.loop.varies(call.func):
            return self._layer(call)
        if len(callees := code.callees(call)) == 1 and callees[0][0] is code:
            return self._written_out(call, callees[0][1])
        receiver = [call.func.value] if isinstance(call.func, ast.Attribute) and not qualified else []
        operands = [*receiver, *call.args]
        if not operands or not code.is_torch_call(call, name) or {"out", "inplace"} & {k.arg for k in call.keywords}:
            raise unsupported(code, call)
        x, *rest = operands
        options = {str(keyword.arg): keyword.value for keyword in call.keywords}
        if name in ELEMENTWISE or name == "where":
            return self.elementwise(call, [*operands, *(options[key] for key in options if key != "dtype")])
        if name in ("matmul", "mm", "mv", "dot", "bmm") and len(rest) == 1:
            return self.product(call, x, rest[0])
        if name in ("stack", "cat", "concat") and isinstance(x, (ast.List, ast.Tuple)):
            return self._joined(call, name, x.elts, _argument(rest, options, 0, "dim"))
        if name in ("index_select", "gather"):
            return self._selected(
                call, name, x, _argument(rest, options, 0, "dim"), _argument(rest, options, 1, "index")
            )
        if not self.loop.varies(x) or any(self.term(each).varies for each in [*rest, *options.values()]):
            raise unsupported(code, call)
        if name in _ON_BATCHES.split():
            return self._on_batch(call, x)
        if name in _ON_FIRST_OPERAND:
            term = self.whole(x)
            return Batched(self._with(call, x, term.hole), None if name in ("embedding", "one_hot") else term.rank)
        if name in _AXIS_PLACES:
            return self._along_axis(call, name, x, rest, options)
        return self._reshaped(call, name, x, [*rest, *options.values()])

    def _written_out(self, call: ast.Call, function: Function) -> Batched:
        """A function of this file that only assigns names and returns, called on rows."""
        named = {each.arg: each for each in function.args.args if each.arg != "self"}
        given = bind(call, list(named)) or {}
        *steps, last = without_docstring(function)
        is_plain = all(isinstance(step, ast.Assign) and isinstance(step.targets[0], ast.Name) for step in steps)
        if not (is_plain and isinstance(last, ast.Return) and last.value) or has_effects(function):
            raise unsupported(self.code, call)
        is_foreign = "self" in names_in(function) and dotted(call.func) != f"self.{function.name}"
        if is_foreign or function in self.loop.called or set(given) != set(named):
            raise unsupported(self.code, call)
        if not all(self.term(argument).varies for argument in given.values()):
            raise unsupported(self.code, call)
        self.passed |= {named[name]: argument for name, argument in given.items()}
        self.loop.called.append(function)
        try:
            return self.term(last.value)
        finally:
            self.loop.called.pop()

    def _with(self, call: ast.Call, operand: ast.expr, new: Hole, *edits: Replace) -> Hole:
        """The call on another operand. Its other arguments may read the size of a row."""
        others = [each for each in (*call.args, *(keyword.value for keyword in call.keywords)) if each is not operand]
        sizes = [Replace(each, "{new}", new=self.term(each).hole) for each in others if self.loop.varies(each)]
        return Edited(call, Replace(operand, "{new}", new=new), *sizes, *edits)

    def _builtin(self, call: ast.Call, name: str) -> Batched:
        if name == "len" and len(call.args) == 1:
            return self.size(call.args[0], 0)
        casts = {"int": "{x}.long()", "float": "{x}.float()", "abs": "{x}.abs()", "round": "{x}.round().long()"}
        casts["item"] = "{x}"
        if name in casts and len(call.args) == 1 and (term := self.whole(call.args[0])).varies:
            return Batched(Template(casts[name], x=_number(term).hole), 0)
        if name in ("max", "min") and len(call.args) == 2 and not call.keywords:
            limit, term = sorted(map(self.whole, call.args), key=lambda each: each.varies)
            if term.varies and not limit.varies:
                text = "{x}.clamp(" + ("min" if name == "max" else "max") + "={limit})"
                return Batched(Template(text, x=_number(term).hole, limit=limit.hole), 0)
        raise unsupported(self.code, call)

    def _layer(self, call: ast.Call) -> Batched:
        if len(call.args) != 1 or call.keywords or self.code.value(call).kind not in (Kind.TENSOR, Kind.UNKNOWN):
            raise unsupported(self.code, call)
        names = {layer_name(built) for built in self.code.value(call.func).built}
        term = self.term(call.args[0])
        if names and names <= _ON_LAST_AXES and not term.is_tuple:
            rank = None if "Embedding" in names else term.rank
            return term._replace(hole=self._with(call, call.args[0], term.hole), rank=rank)
        self.layers.append(call.func)
        return self._on_batch(call, call.args[0])

    def _on_batch(self, call: ast.Call, operand: ast.expr) -> Batched:
        """Call an operation that takes a batch once for all turns, by merging the turns into its batch axis."""
        term = self.term(operand)
        if term.mask or term.is_tuple or term.rank == 0:
            raise unsupported(self.code, call)
        if term.merged or term.rank == 1:
            return Batched(self._with(call, operand, term.hole), merged=term.merged)
        result = self._with(call, operand, Template("{x}.flatten(0, 1)", x=term.hole))
        return Batched(Template("{split}({y}, {n})", split=_SPLIT, y=result, n=self.loop.length()))

    def _axis(self, call: ast.Call, node: ast.expr | None, default: int | None = None) -> int:
        axis = self.code.integer(node) if node else default
        if axis is None:
            raise unsupported(self.code, call)
        return axis

    def _along_axis(
        self, call: ast.Call, name: str, x: ast.expr, rest: list[ast.expr], options: dict[str, ast.expr]
    ) -> Batched:
        term = self.term(x)
        written = _argument(rest, options, _AXIS_PLACES[name], "dim") or options.get("dims") or options.get("axis")
        if term.is_tuple:
            raise unsupported(self.code, call)
        if written is None and name in _REDUCTIONS and not rest and not options and not term.mask:
            flat = separate(term).hole if term.rank == 1 else Template("{x}.flatten(1)", x=separate(term).hole)
            return Batched(
                Template("{x}.{name}(dim=1)", x=flat, name={"max": "amax", "min": "amin"}.get(name, name)), 0
            )
        listed = isinstance(written, (ast.List, ast.Tuple))
        axes = [self._axis(call, each, _DEFAULT_AXES.get(name)) for each in getattr(written, "elts", [written])]
        if term.mask:
            return self._masked(call, name, term, axes, len(rest) + len(options))
        if axes == [0] and name == "unsqueeze":
            return with_first_axis(term)
        if axes == [0] and name == "squeeze" and term.merged:
            return Batched(term.hole, term.rank and term.rank - 1)
        shifted: list[Hole] = [axis + (axis >= 0) for axis in axes]
        whole = separate(term).hole
        if written is not None:
            hole = self._with(call, x, whole, Replace(written, "[{axes}]" if listed else "{axes}", axes=shifted))
        elif name == "normalize":
            hole = Template("{f}({args}, dim=2)", f=call.func, args=[whole, *rest, *_keywords(options)])
        else:
            hole = self._with(call, x, whole)
        rank = term.rank
        if rank is not None and (name in _REDUCTIONS or name.endswith("squeeze")):
            kept = len(rest) > _AXIS_PLACES[name] + 1 or "keepdim" in options
            rank = None if kept else rank + 1 if name == "unsqueeze" else rank - len(axes)
        return Batched(hole, rank, is_tuple=name in ("topk", "sort", "max", "min"))

    def _masked(self, call: ast.Call, name: str, term: Batched, axes: list[int], arguments: int) -> Batched:
        """A reduction over the entries that each turn has."""
        neutral = _NEUTRAL.get({"max": "amax", "min": "amin"}.get(name, name))
        if neutral is None or axes != [0] or arguments != 1 or not term.rank or term.mask is None:
            raise unsupported(self.code, call)
        mask = (
            Template("{mask}[:, :" + ", None" * (term.rank - 1) + "]", mask=term.mask) if term.rank > 1 else term.mask
        )
        text = "{x}.masked_fill(~{mask}, " + neutral + (").sum(1) / {mask}.sum(1)" if name == "mean" else ").{name}(1)")
        return Batched(
            Template(text, x=term.hole, mask=mask, name=name), term.rank - 1, is_tuple=name in ("max", "min")
        )

    def _joined(self, call: ast.Call, name: str, items: list[ast.expr], written: ast.expr | None) -> Batched:
        terms, axis = [self.whole(item) for item in items], self._axis(call, written, 0)
        if not all(term.varies for term in terms):
            raise unsupported(self.code, call)
        hole = Template("{f}([{items}], {axis})", f=call.func, items=[t.hole for t in terms], axis=axis + (axis >= 0))
        return Batched(hole, None if terms[0].rank is None else terms[0].rank + (name == "stack"))

    def _selected(
        self, call: ast.Call, name: str, x: ast.expr, dim: ast.expr | None, index: ast.expr | None
    ) -> Batched:
        term, axis = self.whole(x), self._axis(call, dim)
        axis += (axis < 0 and term.rank) or 0
        if index is None or axis < 0 or not term.varies:
            raise unsupported(self.code, call)
        positions = self.whole(index)
        if positions.varies == (name == "gather"):
            text = "{x}.{name}({axis}, {at})"
            return Batched(Template(text, x=term.hole, name=name, axis=axis + 1, at=positions.hole), term.rank)
        if name == "gather":
            raise unsupported(self.code, call)
        text = "{x}[{torch}.arange({n})[:, None], {at}]"
        picked = Template(text, x=moved(term.hole, axis + 1, 1), n=self.loop.length(), at=positions.hole)
        return Batched(moved(picked, 1, axis + 1), term.rank)

    def _reshaped(self, call: ast.Call, name: str, x: ast.expr, rest: list[ast.expr]) -> Batched:
        if name == "size" and len(rest) == 1:
            return self.size(x, self._axis(call, rest[0]))
        if name == "t":
            return self.transposed(call, x)
        term = self.whole(x)
        if name == "item":
            return _number(term)
        if len(rest) == 1 and isinstance(rest[0], (ast.List, ast.Tuple)):
            rest = rest[0].elts
        if name in ("view", "reshape") and all(self.term(size).rank == 0 or len(rest) > 1 for size in rest):
            is_merged = len(rest) > 1 and integer(rest[0]) == 1
            kept = rest[1:] if is_merged else rest
            sizes = [self.loop.length(), *(self.term(size).hole for size in kept)]
            return Batched(Template("{x}.reshape({sizes})", x=term.hole, sizes=sizes), len(rest), merged=is_merged)
        if name in ("flatten", "transpose", "permute") and (not call.keywords or name != "flatten"):
            axes = [axis + (axis >= 0) for axis in [self._axis(call, each) for each in rest] or [0]]
            shown: list[Hole] = [0, *axes] if name == "permute" else [*axes]
            rank = term.rank if name != "flatten" else None if rest else 1
            return Batched(Template("{x}.{name}({axes})", x=term.hole, name=name, axes=shown), rank)
        raise unsupported(self.code, call)


def _number(term: Batched) -> Batched:
    """A tensor of one element, as a number."""
    return Batched(Template("{x}.flatten()", x=term.hole), 0) if term.rank else term._replace(rank=0)


def _argument(rest: list[ast.expr], options: dict[str, ast.expr], place: int, name: str) -> ast.expr | None:
    return rest[place] if place < len(rest) else options.get(name)


def _keywords(options: dict[str, ast.expr]) -> list[Hole]:
    return [Template(name + "={value}", value=value) for name, value in options.items()]
