"""Describes one call of a model: its inputs and their names, its constants, and what it returns."""

from __future__ import annotations

import inspect
import re
from types import FrameType
from typing import Any, Callable, Collection, Iterator, Mapping, NamedTuple

import torch

from ...model import trees
from ...protocol.demos import Spelled
from .spelling import Speller, Unspellable, is_name, keyword_argument

_TAKEN = ("self", "torch", "output")
"""The names that the script's wrapper uses itself."""


class Arguments(NamedTuple):
    spelled: Spelled
    inputs: dict[str, torch.Tensor]
    is_plain: bool
    """They are the method's first parameters, each a tensor under its own name."""

    def is_like(self, other: Arguments) -> bool:
        """Whether one graph could take both."""
        pairs = zip(self.inputs.values(), other.inputs.values())
        return self.spelled == other.spelled and all((a.dtype, a.dim()) == (b.dtype, b.dim()) for a, b in pairs)


def method_running(model: torch.nn.Module, frame: FrameType) -> Callable[..., Any] | None:
    """The function, without its decorators, if the frame is that of the model's method of the same name."""
    function = inspect.getattr_static(type(model), frame.f_code.co_name, None)
    function = inspect.unwrap(function) if inspect.isfunction(function) else None
    return function if getattr(function, "__code__", None) is frame.f_code else None


def arguments_of(function: Callable[..., Any], values: Mapping[str, Any], speller: Speller) -> Arguments:
    """`values` are the frame's variables as the call starts. Raises `Unspellable`."""
    inputs: dict[str, torch.Tensor] = {}
    texts: list[str] = []
    imports: set[str] = set()
    is_plain = True
    for parameter, is_keyword, value in _passed(function, values):

        def name_tensor(tensor: torch.Tensor, keys: list[Any], parameter: str = parameter) -> str:
            whole = "_".join([parameter, *map(str, keys)])
            own = keys[-1] if len(keys) == 1 and isinstance(keys[0], str) else whole
            name = free_name([own, whole], [*inputs, *_TAKEN])
            inputs[name] = tensor
            return name

        try:
            spelled = speller.spell(value, name_tensor)
        except Unspellable as error:
            raise Unspellable(f"its argument {parameter} holds a {error}, which is no tensor or constant") from None
        imports.update(spelled.imports)
        texts.append(keyword_argument(parameter, spelled.text) if is_keyword else spelled.text)
        is_plain = is_plain and not is_keyword and spelled.text == parameter and parameter in values
    return Arguments(Spelled(", ".join(texts), sorted(imports)), inputs, is_plain)


def _passed(function: Callable[..., Any], values: Mapping[str, Any]) -> Iterator[tuple[str, bool, Any]]:
    """Each argument that is not its parameter's default: a name, whether it goes by keyword, and the value."""
    parameters = list(inspect.signature(function).parameters.values())[1:]
    has_more = any(one.kind is one.VAR_POSITIONAL and values[one.name] for one in parameters)
    by_keyword = False
    for one in parameters:
        value = values[one.name]
        if one.kind is one.VAR_POSITIONAL:
            yield from ((f"{one.name}_{at}", False, item) for at, item in enumerate(value))
        elif one.kind is one.VAR_KEYWORD:
            yield from ((name, True, item) for name, item in value.items())
        elif one.kind is one.POSITIONAL_ONLY or (has_more and one.kind is not one.KEYWORD_ONLY):
            yield one.name, False, value
        elif _is_default(value, one.default):
            by_keyword = True
        else:
            # A constant reads better with its name.
            by_keyword = by_keyword or one.kind is one.KEYWORD_ONLY or not trees.tensors(value)
            yield one.name, by_keyword, value


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) and type(value) in (int, float, str) and value == default)


def free_name(wishes: list[str], taken: Collection[str]) -> str:
    """The first wish that is a Python name and not taken, or else the last with a number."""
    wishes = [re.sub(r"\W", "_", wish) for wish in wishes]
    stem = wishes[-1] if wishes[-1].isidentifier() else f"_{wishes[-1]}"
    numbered = [f"{stem}_{number}" for number in range(1, len(taken) + 2)]
    return next(name for name in (*wishes, *numbered) if is_name(name) and name not in taken)


def output_names(result: Any, inputs: Collection[str]) -> list[str]:
    """One for each tensor: its key where it has one."""
    count = len(trees.tensors(result))
    wishes = [name for name, leaf in zip(trees.leaf_names(result, ""), trees.leaves(result)) if torch.is_tensor(leaf)]
    names: list[str] = []
    for wish in wishes:
        own = wish[1:] if wish[1:2].isalpha() else "output" if count == 1 else f"output{wish}"
        names.append(free_name([own, f"output_{own}"], [*inputs, *names]))
    return names


def tensor_parts(result: Any) -> list[str]:
    """What picks the tensors out of a result, such as `["logits"]`. It is `[""]` where there is nothing else."""
    if isinstance(result, torch.Tensor):
        return [""]
    children, keys = trees.children(result), trees.keys(result)
    parts = [tensor_parts(child) for child in children]
    if type(result) in (list, tuple, dict) and parts and all(part == [""] for part in parts):
        return [""]
    if isinstance(result, Mapping):
        steps = [f"[{key!r}]" for key in keys]
    else:
        steps = [f".{key}" for key in keys] or [f"[{at}]" for at in range(len(children))]
    return [step + part for step, inner in zip(steps, parts) for part in inner]
