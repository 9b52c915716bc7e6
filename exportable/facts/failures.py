"""Why a watched export failed. No other module reads an exporter's message: add a member for a new one."""

import re
from enum import Enum


class Failure(Enum):
    """The ways in which an export fails, each with the pattern of its message. Ask `code.failed(Failure.NAME)`."""

    ANY = r"(?s)."
    CHANGED_STRIDES = "Cannot view a tensor with shape|view size is not compatible with input tensor"
    DUPLICATE_NAME = "Duplicate definition of name"
    FUNCTION_NOT_INLINED = r"Argument passed to at\(\) was not in the map"
    FUSED_ATTENTION = "_native_multi_head_attention|_transformer_encoder_layer_fwd"
    INCONSISTENT_SIZES = "following inconsistencies were found"
    NEEDS_CONSTANT = "onnx::Constant|not constant|kernel of unknown shape|unknown channel size"
    SYMBOLIC_FLAG = "must be bool, not (SymBool|Tensor)|invalid combination of arguments.*SymBool"
    UNKNOWN_RANK = "unknown rank"
    UNKNOWN_SIZE = "Could not guard on data-dependent expression"
    UNKNOWN_EMPTINESS = r"data-dependent expression (Eq|Ne)\(.*\bu\d+.*, 0\)"
    UNKNOWN_CHANNELS = "instance_norm for unknown channel size"
    UNKNOWN_KERNEL_SHAPE = "kernel of unknown shape"
    UNSUPPORTED_ADAPTIVE_POOL = "adaptive[ _]"
    UNSUPPORTED_COPY = "aten::copy"
    UNSUPPORTED_FOLD = "col2im"
    UNSUPPORTED_UNFOLD = "operator Unfold"
    UNUSED_PACKED_OUTPUT = "vector::_M_range_check|invalid vector.* subscript"

    def explains(self, message: str) -> bool:
        return re.search(self.value, message) is not None
