"""The algebra of sizes, for facts and rules. It lives in the worker's protocol, since runs speak it too."""

from exportable.worker.protocol.formulas import exact_fit
from exportable.worker.protocol.printing import as_python
from exportable.worker.protocol.terms import (
    ONE,
    ZERO,
    Term,
    axis,
    constant,
    is_stride,
    largest,
    quotient,
    remainder,
    smallest,
    symbol,
)

__all__ = [
    "ONE",
    "ZERO",
    "Term",
    "as_python",
    "axis",
    "constant",
    "exact_fit",
    "is_stride",
    "largest",
    "quotient",
    "remainder",
    "smallest",
    "symbol",
]
