"""Keeps hold of sizes where Python would drop them: in operators, in lookups, and in functions written in C."""

from __future__ import annotations

import builtins
import contextlib
import functools
import math
import operator
import sys
import types
from typing import Any, Callable, Iterator

import numpy as np
import torch

from ..model.call import ExportCall
from ..system.frames import is_workers, user_path
from .tape import Flag, Followed, Tape, is_small_array, plain

_NUMBERS = (int, float, np.number, np.bool_)
_DATA: tuple[type, ...] = (
    *_NUMBERS,
    str,
    tuple,
    list,
    dict,
    set,
    frozenset,
    range,
    type(None),
    type({}.keys()),
    type({}.values()),
)
_PURE_BUILTINS = (int, float, bool, str, abs, round, pow, sum, range, bin, format, functools.reduce)
_PURE_MODULES = ("math", "_operator", "_bisect", "statistics", "numpy", "scipy")
_IMPURE = ("rand", "save", "seed", "insort", "set", "del", "put", "copyto", "fill", "factorial", "comb", "perm")
_PURE_METHODS = ("get", "index", "count", "__contains__", "__getitem__")
_READS_FRAMES = (super, eval, exec, vars, dir, sys._getframe)
_TENSOR_MAKERS = ("tensor", "as_tensor", "scalar_tensor", "asarray", "from_numpy", "new_tensor")
_LEGACY_MAKERS = ("Tensor", "FloatTensor", "DoubleTensor", "LongTensor", "IntTensor")
_SHAPE = torch.Tensor.shape
_AS_GIVEN = ExportCall._as_given.__code__


def unknown(*_: Any) -> Any:
    """Stands for a function that may not be called again."""
    raise NotImplementedError


@contextlib.contextmanager
def following(tape: Tape) -> Iterator[None]:
    """In the block, each size that is read from a tensor goes on the tape."""

    def shape(tensor: torch.Tensor) -> Any:
        return _SHAPE.__get__(tensor) if _asked_by_worker() else _shape(tape, tensor)  # type: ignore[attr-defined]

    def size(tensor: torch.Tensor, dim: Any = None) -> Any:
        result = plain_size(tensor) if dim is None else plain_size(tensor, dim)
        if _asked_by_worker() or tensor.is_nested or isinstance(dim, str):
            return result
        return _shape(tape, tensor)[slice(None) if dim is None else plain(dim)]

    def numel(tensor: torch.Tensor) -> Any:
        if _asked_by_worker() or tensor.is_nested:
            return plain_numel(tensor)
        return math.prod(_shape(tape, tensor))

    plain_size, plain_numel = torch.Tensor.size, torch.Tensor.numel
    readers = {"shape": property(shape), "size": size, "numel": numel, "nelement": numel}
    before = {name: vars(torch.Tensor)[name] for name in readers if name in vars(torch.Tensor)}
    for name, reader in readers.items():
        setattr(torch.Tensor, name, reader)
    Tape.current = tape
    try:
        yield
    finally:
        Tape.current = None
        for name in readers:
            setattr(torch.Tensor, name, before[name]) if name in before else delattr(torch.Tensor, name)


def _asked_by_worker() -> bool:
    """The worker also reads sizes on the model's behalf: in a call, and to hand it a dynamic Python int."""
    code = sys._getframe(2).f_code
    return is_workers(code.co_filename) and code is not _call.__code__ and code is not _AS_GIVEN


def _shape(tape: Tape, tensor: torch.Tensor) -> Any:
    return tape.read(_SHAPE.__get__(tensor))  # type: ignore[attr-defined]


def array_sizes(name: str, value: Any) -> Any:
    """What an attribute or function of this name gave, followed if it may be an array's `shape`, `size` or `len`.

    NumPy's readers cannot be replaced as torch's are, so their results are taken up afterwards.
    """
    tape = Tape.current
    if tape is None or name not in ("shape", "size", "len"):
        return value
    if type(value) is int:
        return tape.read([value])[0]
    return tuple(tape.read(value)) if type(value) is tuple else value


def _is_in(item: Any, container: Any) -> bool:
    return item in container


def _is_not_in(item: Any, container: Any) -> bool:
    return item not in container


def _joined(*parts: Any) -> str:
    return "".join(map(format, parts))


_NAMES = (
    "Add:add Sub:sub Mult:mul Div:truediv Pow:pow FloorDiv:floordiv Mod:mod BitAnd:and_ BitOr:or_ USub:neg Eq:eq "
    "NotEq:ne Lt:lt LtE:le Gt:gt GtE:ge Is:is_ IsNot:is_not AugAdd:iadd AugSub:isub AugMult:imul AugDiv:itruediv "
    "Subscript:getitem"
)
OPERATORS: dict[str, Callable[..., Any]] = {"In": _is_in, "NotIn": _is_not_in, "Slice": slice, "JoinedStr": _joined}
"""By the name that `ast` has for each."""
OPERATORS.update((name, getattr(operator, own)) for name, own in (pair.split(":") for pair in _NAMES.split()))


def operate(site: int, name: str, *operands: Any) -> Any:
    """Stands in for an operator."""
    function, tape = OPERATORS[name], Tape.current
    if tape is None or name == "Slice":
        return function(*operands)
    if name.startswith("Aug"):
        return operate(site, name[3:], *operands) if isinstance(operands[0], _NUMBERS) else function(*operands)
    if name == "Subscript":
        return _look_up(tape, site, *operands)
    if any(map(tape.node_of, operands)):
        if all(isinstance(one, _NUMBERS) or _is_known(tape, one) for one in operands):
            return tape.apply(function, operands, site)
        if name in ("Add", "Mult"):  # these join and repeat sequences, whose items stay followed
            counts = [one for one in operands if isinstance(one, Followed)]
            if counts and any(isinstance(one, (list, tuple)) for one in operands):
                tape.note(int, counts, plain(counts[0]), site, decides=True)
        elif all(_is_data(tape, one) for one in operands):
            return tape.apply(function, operands, site)
    return function(*(plain(one, Flag) if isinstance(one, Flag) else one for one in operands))


def _look_up(tape: Tape, site: int, container: Any, key: Any) -> Any:
    is_table = isinstance(container, (list, tuple, dict, range, np.ndarray))
    if isinstance(container, torch.Tensor) and not tape.node_of(container):
        _suggest_slice_ends(tape, container, key)
    elif (is_table and tape.node_of(key)) or (is_small_array(container) and tape.node_of(container)):
        result = container[plain(key)]
        if isinstance(result, _NUMBERS) and not isinstance(result, Followed) and type(container) in _DATA:
            return tape.apply(operator.getitem, (container, key), site, decides=True)
        if is_small_array(result) and _is_data(tape, key):
            return tape.apply(operator.getitem, (container, key), site)
        tape.note(operator.getitem, (container, key), plain(result), site, decides=True)
        return result
    elif isinstance(key, Followed):
        tape.note(operator.pos if isinstance(key, _NUMBERS) else str, [key], plain(key), site, decides=True)
    return container[plain(key, Flag)]


def _suggest_slice_ends(tape: Tape, tensor: torch.Tensor, key: Any) -> None:
    """`x[:, 512:]` is empty up to a length of 512, so sizes that were seen below that say nothing of those above."""
    items = [item for item in (key if type(key) is tuple else (key,)) if item is not None]
    shape, skipped = None, 0
    for at, item in enumerate(items):
        if item is Ellipsis:
            skipped = tensor.dim() - len(items)
        for end in (item.start, item.stop, item.step) if type(item) is slice else ():
            if type(end) is int and abs(end) > 2 and not tensor.is_nested and at + skipped < tensor.dim():
                shape = shape or _shape(tape, tensor)
                tape.suggest(operator.gt, (shape[at + skipped], abs(end)))


def callee(site: int, function: Any, has_arguments: bool) -> Any:
    """Stands in for the function of a call. The user's own functions are left as they are, with no frame added."""
    tape = Tape.current
    if tape is None or _is_users(function):
        return function
    owner = getattr(function, "__self__", None)
    if (has_arguments and not any(function is one for one in _READS_FRAMES)) or tape.node_of(owner):
        return functools.partial(_call, tape, site, function, owner)
    return function


def _is_users(function: Any) -> bool:
    if isinstance(function, torch.nn.Module):
        function = type(function).forward
    function = function.__func__ if type(function) is types.MethodType else function
    return type(function) is types.FunctionType and user_path(function.__code__.co_filename) is not None


def _call(tape: Tape, site: int, function: Any, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    name, given = getattr(function, "__name__", ""), (*args, *kwargs.values())
    if function is len and len(args) == 1 and isinstance(args[0], torch.Tensor) and args[0].dim():
        return len(args[0]) if args[0].is_nested else tape.apply(int, [_shape(tape, args[0])[0]], site)
    if name == "split":
        _note_pieces(tape, site, [owner, *args] if isinstance(owner, torch.Tensor) else list(args), kwargs)
    if not any(map(tape.node_of, (owner, *given))):
        return function(*args, **kwargs)
    if isinstance(function, functools._lru_cache_wrapper):  # a cached answer would not show how it came about
        return function.__wrapped__(*args, **kwargs)
    if function is builtins.min or function is builtins.max:
        return _choose(tape, site, function, args, kwargs)
    if function is divmod:
        return operate(site, "FloorDiv", *args), operate(site, "Mod", *args)
    if function is type or function is isinstance:
        return function(*(plain(one) if isinstance(one, Followed) else one for one in args))
    if isinstance(owner, torch.Size) and name == "numel":
        return math.prod(owner)
    replay = _replay(tape, function, owner, given)
    if replay is None:
        result = function(*plain(args, Flag), **{key: plain(value, Flag) for key, value in kwargs.items()})
        if type(result) in (int, float, bool) and _is_foreign(function, owner):
            tape.note(unknown, given, result, site)
        return result
    is_method = replay is not function
    operands = (owner, *given) if is_method else given
    if is_method and isinstance(owner, dict) and isinstance(found := function(*plain(args)), Followed):
        return found
    return tape.apply(_with_keywords(replay, tuple(kwargs)), operands, site, decides=name in _PURE_METHODS)


def _replay(tape: Tape, function: Any, owner: Any, given: tuple[Any, ...]) -> Any:
    """The function to call again at other sizes, where that is harmless. A method takes its object first."""
    name = getattr(function, "__name__", "")
    module = getattr(function, "__module__", None) or type(function).__module__
    if any(function is one for one in _PURE_BUILTINS):
        is_pure = all(_is_data(tape, one) or getattr(one, "__module__", "") in _PURE_MODULES for one in given)
        return function if is_pure else None
    if not all(_is_data(tape, one) for one in given) or any(word in f"{module}.{name}" for word in _IMPURE):
        return None
    if isinstance(owner, (list, tuple, dict, set, frozenset, range)):
        return _method(name) if name in _PURE_METHODS else None
    if name.endswith("_") or name in ("sort", "resize"):
        return None
    if isinstance(owner, torch.Tensor) and name == "new_tensor":
        return function
    if tape.node_of(owner) or type(owner) is str:
        return _method(name)
    if module.partition(".")[0] == "torch" and not isinstance(function, torch.nn.Module):
        is_maker = name in _TENSOR_MAKERS or (name in _LEGACY_MAKERS and type(given[0]) in (list, tuple))
        takes_sizes = is_maker or any(isinstance(one, torch.Tensor) for one in given)
        return function if takes_sizes and not isinstance(owner, torch.Tensor) else None
    is_bound = owner is not None and not isinstance(owner, types.ModuleType)
    return function if module.partition(".")[0] in _PURE_MODULES and not is_bound else None


def _is_known(tape: Tape, value: Any) -> bool:
    """A small array. A tensor counts only if it was made of sizes, since any other may come of the input's values."""
    return is_small_array(value) and (not isinstance(value, torch.Tensor) or tape.node_of(value) is not None)


def _is_data(tape: Tape, value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return all(_is_data(tape, item) for item in value)
    is_option = isinstance(value, (torch.dtype, torch.device, np.dtype, type, slice))
    return isinstance(value, (*_DATA, np.ndarray)) or is_option or _is_known(tape, value)


def _is_foreign(function: Any, owner: Any) -> bool:
    """Compiled code of some other library, which cannot be followed into."""
    module = (getattr(function, "__module__", None) or "builtins").partition(".")[0]
    is_plain = owner is None or isinstance(owner, types.ModuleType)
    return type(function) is types.BuiltinFunctionType and is_plain and module not in ("builtins", "torch")


@functools.lru_cache(maxsize=None)
def _method(name: str) -> Any:
    return lambda owner, *args, **kwargs: getattr(owner, name)(*args, **kwargs)


@functools.lru_cache(maxsize=None)
def _with_keywords(function: Any, names: tuple[str, ...]) -> Any:
    """The function, with the values of these keywords as its last arguments."""
    count = len(names)
    return (lambda *args: function(*args[:-count], **dict(zip(names, args[-count:])))) if names else function


@functools.lru_cache(maxsize=None)
def _index_of(choose: Any) -> Any:
    return lambda *items: items.index(choose(items))


def _choose(tape: Tape, site: int, choose: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result of `min(n, 512)` follows n in a trace too, but only because the example made that choice."""
    items = args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args
    if kwargs or len(items) < 2 or not all(isinstance(item, _NUMBERS) or _is_known(tape, item) for item in items):
        return choose(*args, **kwargs)
    tape.apply(_index_of(choose), items, site, decides=True)
    return tape.apply(choose, items, site)


def _count_pieces(length: int, size: int) -> int:
    return -(-length // size)


def _note_pieces(tape: Tape, site: int, args: list[Any], kwargs: dict[str, Any]) -> None:
    """Python gets a tuple from `split`, and so the number of its pieces."""
    sizes = [*args[1:2], *(value for key, value in kwargs.items() if key.startswith("split_size"))]
    dim = kwargs.get("dim", args[2] if len(args) > 2 else 0)
    if args and isinstance(args[0], torch.Tensor) and sizes and isinstance(sizes[0], int) and plain(sizes[0]) > 0:
        with contextlib.suppress(IndexError, TypeError):
            tape.apply(_count_pieces, (_shape(tape, args[0])[plain(dim)], sizes[0]), site, decides=True)
