"""A volume that a loop fills plane by plane, built during export by padding each plane and stacking them once."""

from typing import Any, Dict

import torch

from .guard import _exporting
from .writable import _index_parts, _is_mask, _writable, _written


def _planes(volume: torch.Tensor, axis: int) -> torch.Tensor:
    """`volume` itself, which holds one value throughout. During export, a stand-in that keeps writes for `_stacked`."""
    if torch.jit.is_scripting():  # type: ignore[attr-defined]
        return volume
    else:  # TorchScript does not compile this arm
        return _Planes(volume, axis) if _exporting() else volume  # type: ignore[return-value]


def _stacked(volume: torch.Tensor) -> torch.Tensor:
    """The tensor that the writes to the result of `_planes` have made."""
    if torch.jit.is_scripting():  # type: ignore[attr-defined]
        return volume
    else:
        return volume.stacked() if isinstance(volume, _Planes) else volume


class _Planes:
    """The planes along one axis of a volume that have been written so far."""

    def __init__(self, volume: torch.Tensor, axis: int) -> None:
        self.volume, self.axis = volume, axis % volume.dim()
        self.planes: Dict[int, torch.Tensor] = {}
        self.blank: Any = None
        self.uniform = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self.volume, name)  # for its shape, type and device

    def __setitem__(self, index: Any, value: Any) -> None:
        parts = _index_parts(index, self.volume.dim(), value) or []
        basic = not any(part is None or _is_mask(part) for part in parts)
        position = parts.pop(self.axis) if basic and self.axis < len(parts) else None
        if self.uniform and isinstance(position, int) and position >= 0:
            if self.blank is None:
                self.blank = self.volume.select(self.axis, position)
            self.planes[position] = _written(self.planes.get(position, self.blank), parts, value)
        else:
            self.volume, self.planes, self.uniform = self.stacked(), {}, False
            _writable(self.volume)[index] = value

    def stacked(self) -> torch.Tensor:
        if not self.planes:
            return self.volume
        count = max(self.planes) + 1
        written = torch.stack([self.planes.get(position, self.blank) for position in range(count)], self.axis)
        # The axis may be longer than the loop, by an amount that differs between inputs.
        rest = self.volume[(slice(None),) * self.axis + (slice(count, None),)]
        return torch.cat([written, rest], self.axis).contiguous()
