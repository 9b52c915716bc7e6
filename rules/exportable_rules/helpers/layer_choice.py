"""Giving a library's compiled layer a path for export."""

import functools
from typing import Any

from .guard import _exporting


@functools.lru_cache(maxsize=None)
def _layer_or(layer: Any, portable: Any) -> Any:
    """A subclass of `layer`, under the same name, whose forward is `portable` during export."""

    class Layer(layer):  # type: ignore[misc]
        def forward(self, *args: Any, **kwargs: Any) -> Any:
            return portable(self, *args, **kwargs) if _exporting() else super().forward(*args, **kwargs)

        def __reduce_ex__(self, protocol: Any) -> Any:
            if type(self) is Layer:  # pickle cannot find this class by name
                return _blank_layer, (layer, portable), self.__dict__
            return super().__reduce_ex__(protocol)

    Layer.__name__ = layer.__name__
    return Layer


def _blank_layer(layer: Any, portable: Any) -> Any:
    """An instance for pickle to fill."""
    return object.__new__(_layer_or(layer, portable))
