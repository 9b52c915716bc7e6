"""Why a watched export failed. No other module reads an exporter's message: add a member for a new one."""

import re
from enum import Enum


class Failure(Enum):
    """Each holds the pattern of its message. Ask with `code.failed(Failure.NAME)`."""

    ANY = r"(?s)."
    UNKNOWN_CHANNELS = "instance_norm for unknown channel size"
    UNKNOWN_KERNEL_SHAPE = "kernel of unknown shape"
    UNSUPPORTED_ADAPTIVE_POOL = "adaptive[ _]"
    UNSUPPORTED_COPY = "aten::copy"
    UNSUPPORTED_FOLD = "col2im"
    UNSUPPORTED_UNFOLD = "operator Unfold"

    def explains(self, message: str) -> bool:
        return re.search(self.value, message) is not None
