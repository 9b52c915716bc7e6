"""In-place writes that export as concatenation or selection, where the exporters would scatter or fail."""

from typing import Any, List, Optional, Tuple

import torch

from .guard import _exporting


def _writable(tensor: torch.Tensor) -> torch.Tensor:
    """`tensor` itself. During export, a stand-in that makes the same write to it out of plain operators."""
    if torch.jit.is_scripting():  # type: ignore[attr-defined]
        return tensor
    else:  # TorchScript does not compile this arm
        return _Writer(tensor) if _exporting() and torch.is_tensor(tensor) else tensor  # type: ignore[return-value]


class _Writer:
    """Computes the whole new value of a tensor and copies it in, so that every other name for it sees the write."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    def __getitem__(self, index: Any) -> torch.Tensor:
        return self.tensor[index].clone()  # `+=` changes this copy and then assigns it

    def __setitem__(self, index: Any, value: Any) -> None:
        parts = _index_parts(index, self.tensor.dim(), value)
        if parts is None:
            if _tracing() and isinstance(value, torch.Tensor) and 0 < value.dim() <= self.tensor[index].dim():
                value = value.expand_as(self.tensor[index])  # the write's own broadcast would keep the example's sizes
            self.tensor[index] = value
        else:
            # This changes nothing and leaves no node. Without it the exporter refuses to copy over an input or buffer.
            torch.dropout_(self.tensor, 0.0, False)
            self.tensor.copy_(_written(self.tensor, parts, value))

    def copy_(self, source: Any, non_blocking: bool = False) -> torch.Tensor:
        self[...] = source
        return self.tensor

    def fill_diagonal_(self, fill_value: Any, wrap: bool = False) -> torch.Tensor:
        tensor, rank = self.tensor, self.tensor.dim()
        steps = [torch.arange(tensor.size(axis), device=tensor.device) for axis in range(rank)]
        steps = [step.view([-1] + [1] * (rank - 1 - axis)) for axis, step in enumerate(steps)]
        diagonal = (steps[0] % (tensor.size(1) + 1) if wrap else steps[0]) == steps[1]
        for step in steps[2:]:
            diagonal = diagonal & (steps[0] == step)
        return tensor.masked_fill_(diagonal, fill_value)


def _tracing() -> bool:
    """Whether this is the TorchScript exporter."""
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]


def _is_mask(part: Any) -> bool:
    """Whether a part of an index is a boolean tensor."""
    return isinstance(part, torch.Tensor) and part.dtype == torch.bool and part.dim() > 0


def _is_position(part: Any) -> bool:
    """Whether a part of an index is one integer, plain or traced."""
    if isinstance(part, torch.Tensor):
        return part.dim() == 0 and part.dtype in (torch.int32, torch.int64)
    return isinstance(part, (int, torch.SymInt)) and not isinstance(part, bool)


def _index_parts(index: Any, rank: int, value: Any) -> Optional[List[Any]]:
    """The slices, integers, Nones and at most one mask of an index, with no `...`; None for a write of another kind."""
    parts = list(index) if isinstance(index, tuple) else [index]
    given = [part for part in parts if part is not Ellipsis and part is not None]
    masks = [part for part in given if _is_mask(part)]
    spare = rank - len(given) - sum(mask.dim() - 1 for mask in masks)
    if not all(isinstance(part, slice) or _is_position(part) or _is_mask(part) for part in given):
        return None
    if len(masks) > 1 or sum(part is Ellipsis for part in parts) > 1 or spare < 0:
        return None
    if not isinstance(value, (torch.Tensor, int, float, torch.SymInt, torch.SymFloat)):
        return None
    if masks and isinstance(value, torch.Tensor) and value.dim() > 0 and not _tracing():
        return None  # torch.export handles this write as it stands
    return [each for part in parts for each in ([slice(None)] * spare if part is Ellipsis else [part])]


def _written(
    tensor: torch.Tensor, parts: List[Any], value: Any, axis: int = 0, mask: Optional[Tuple[int, torch.Tensor]] = None
) -> torch.Tensor:
    """What `tensor` would hold after `tensor[parts] = value`, where `parts` start at `axis`."""
    if not parts:
        return _filled(tensor, value, mask)
    part, rest = parts[0], parts[1:]
    if part is None:
        return _written(tensor.unsqueeze(axis), rest, value, axis + 1, mask).select(axis, 0)
    if _is_mask(part):
        return _written(tensor, rest, value, axis + part.dim(), (axis, part))

    def cut(source: torch.Tensor, start: Any, stop: Any, step: Any = None) -> torch.Tensor:
        return source[(slice(None),) * axis + (slice(start, stop, step),)]

    if not isinstance(part, slice):
        start, to_the_end = part, isinstance(part, int) and part == -1
        piece = _written(tensor.select(axis, part), rest, value, axis, mask).unsqueeze(axis)
    elif part.start is None and part.stop is None and part.step is None:
        return _written(tensor, rest, value, axis + 1, mask)
    else:
        start, to_the_end = part.start, part.stop is None
        piece = _written(cut(tensor, start, part.stop, part.step), rest, value, axis + 1, mask)
        if part.step is not None:
            steps = torch.arange(tensor.size(axis), device=tensor.device)
            offset = steps - steps[: 0 if start is None else start].size(0)
            turn = torch.div(offset, part.step, rounding_mode="trunc")
            hit = (offset >= 0) & (turn * part.step == offset) & (turn < piece.size(axis))
            return torch.cat([tensor, piece], axis).index_select(axis, torch.where(hit, turn + steps.size(0), steps))
    # Slicing finds the borders, so bounds that are negative, crossed or out of range mean what they did.
    from_the_start = start is None or (isinstance(start, int) and start == 0)
    pieces = [piece] if from_the_start else [cut(tensor, None, start), piece]
    if not to_the_end:
        length = piece.size(axis) if isinstance(part, slice) else 1
        pieces.append(cut(tensor if from_the_start else cut(tensor, start, None), length, None))
    return torch.cat(pieces, axis)


def _filled(window: torch.Tensor, value: Any, mask: Optional[Tuple[int, torch.Tensor]]) -> torch.Tensor:
    """`value`, cast and broadcast as a write does, over all of `window` or where a mask at some axis is set."""
    if isinstance(value, torch.Tensor):
        value = value if value.dtype == window.dtype and value.device == window.device else value.to(window)
    else:
        value = window.new_full((), int(value) if isinstance(value, bool) else value)  # the tracer fails on a bool
    rank = window.dim() if mask is None else window.dim() - mask[1].dim() + 1
    if value.dim() > rank:
        value = value.reshape(value.shape[value.dim() - rank :])
    if mask is None:
        return value.expand_as(window)  # type: ignore[no-any-return]
    axis, chosen = mask
    after = axis + chosen.dim()
    where = chosen[(Ellipsis,) + (None,) * (window.dim() - after)].to(window.device)
    if value.dim() > window.dim() - after:  # a value for each chosen place
        shape = list(window.shape[:axis]) + [chosen.sum()] + list(window.shape[after:])
        return window.masked_scatter(where.expand_as(window), value.expand(shape))
    if window.dtype == torch.bool:  # ONNX Runtime has no Where for booleans
        return (where & value) | (~where & window)  # type: ignore[no-any-return]
    return torch.where(where, value, window)
