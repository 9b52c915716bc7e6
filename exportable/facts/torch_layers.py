"""Which of torch's attention and recurrent layers a call runs, with what arguments, and how the layer was built."""

from __future__ import annotations

import ast
import re
from functools import lru_cache
from typing import NamedTuple

from exportable.facts.code import Code, once_per_node
from exportable.facts.values import Valued
from exportable.syntax.nodes import bind, last_name

RECURRENT = ("LSTM", "GRU", "RNN")
LAYER_WORDS = (*RECURRENT, "MultiheadAttention", "Transformer")
"""A file that builds one of these layers holds one of these words."""

_DECODER = "tgt memory tgt_mask memory_mask tgt_key_padding_mask memory_key_padding_mask tgt_is_causal memory_is_causal"
FORWARD_PARAMETERS = {
    **dict.fromkeys(RECURRENT, "input hx"),
    "MultiheadAttention": "query key value key_padding_mask need_weights attn_mask average_attn_weights is_causal",
    "TransformerEncoderLayer": "src src_mask src_key_padding_mask is_causal",
    "TransformerEncoder": "src mask src_key_padding_mask is_causal",
    "TransformerDecoderLayer": _DECODER,
    "TransformerDecoder": _DECODER,
    "Transformer": "src tgt src_mask tgt_mask memory_mask src_key_padding_mask tgt_key_padding_mask "
    "memory_key_padding_mask src_is_causal tgt_is_causal memory_is_causal",
}
_NAMES = "|".join(FORWARD_PARAMETERS)
_IN_CODE = re.compile(rf"\b({_NAMES})[(),]|(\.|import .*\b)({_NAMES})\b")
_RECURRENT_DEFAULTS = {"num_layers": 1, "bias": True, "batch_first": False, "dropout": 0, "bidirectional": False}


class LayerCall(NamedTuple):
    name: str
    """The class in `torch.nn` whose `forward` runs."""
    layer: ast.expr | None
    """None for `super().forward(...)`."""
    arguments: dict[str, ast.expr]
    proven: bool
    """The source shows that no other class can be there."""


@once_per_node
def layer_call(code: Code, call: ast.Call) -> LayerCall | None:
    layer = call.func.value if isinstance(call.func, ast.Attribute) and call.func.attr == "forward" else call.func
    if isinstance(layer, ast.Call) and last_name(layer.func) == "super":
        return _bound(call, _known(inherited(code, call.func, "forward")), None, True)
    seen = code.seen(layer)
    name = _known(seen.classes[0]) if seen and seen.classes else None
    # Working out a value is dear, and nearly every call is of something else.
    if not (name or (seen and seen.classes) or _mentions_one(code.source.text)):
        return None
    value = code.value(layer)
    names = {_known(inherited(built.code, built.call.func, "forward")) for built in value.built}
    if name is None and len(names) == 1:
        name = next(iter(names))
    return _bound(call, name, layer, value.proven and names == {name})


def is_layer(code: Code, layer: ast.expr, package: str, name: str) -> bool:
    """Whether an expression is, by the run or else by the source, an instance of just this class of a package."""
    if (seen := code.seen(layer)) and seen.classes:
        classes = [seen.classes[0]]
    elif isinstance(layer, ast.Attribute) and code.is_self(layer.value) and code.source.mentions(name):
        stores = [(other, getattr(other.parent(store), "value", None)) for other, store in code.attribute_stores(layer)]
        classes = [other.qualified(call.func) or "" if isinstance(call, ast.Call) else "" for other, call in stores]
    else:
        return False
    return bool(classes) and all(each.startswith(f"{package}.") and each.endswith(f".{name}") for each in classes)


def recurrent_option(code: Code, run: LayerCall, option: str) -> object:
    """What every constructor call behind a recurrent layer gives an option, or None where that is not one constant."""
    names = ["input_size", "hidden_size", *_RECURRENT_DEFAULTS, "proj_size"]
    if run.name == "RNN":
        names.insert(3, "nonlinearity")
    found = set()
    for built in code.value(run.layer).built if run.layer else ():
        given = bind(built.call, names)
        if given is None or _known(built.code.qualified(built.call.func)) != run.name:
            return None
        found.add(built.code.value(given[option]).constant if option in given else _RECURRENT_DEFAULTS.get(option, 0))
    return found.pop() if len(found) == 1 else None


def _bound(call: ast.Call, name: str | None, layer: ast.expr | None, proven: bool) -> LayerCall | None:
    arguments = bind(call, FORWARD_PARAMETERS[name].split()) if name else None
    return LayerCall(name, layer, arguments, proven) if name and arguments else None


def _known(qualified: str | None) -> str | None:
    module, _, name = (qualified or "").rpartition(".")
    return name if name in FORWARD_PARAMETERS and f"{module}.".startswith("torch.nn.") else None


def inherited(code: Valued, callee: ast.expr, method: str) -> str | None:
    """The full name of the outside class whose `method` serves a class, a subclass, or `super().method`."""
    match callee:
        case ast.Attribute(value=ast.Call(func=maker), attr=name) if last_name(maker) == "super":
            owner = code.owner(callee)
            return code.qualified(owner.bases[0]) if name == method and owner and len(owner.bases) == 1 else None
    if (cls := code.class_of(callee)) is None:
        return code.qualified(callee)
    return None if code.names.method(cls, method) else next(iter(code.bases(cls)), None)


@lru_cache(maxsize=1)
def _mentions_one(text: str) -> bool:
    """Whether a file's code names one of these layers. Its docstrings do not count."""
    # A pattern that starts with plain text is searched for many times faster than a choice of names.
    places = (found.span() for stem in LAYER_WORDS for found in re.finditer(rf"{stem}\w*", text))
    return any(_IN_CODE.search(text, text.rfind("\n", 0, place) + 1, stop + 1) for place, stop in places)
