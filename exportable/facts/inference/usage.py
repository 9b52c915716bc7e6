"""Guesses what a name holds from how its function uses it, where nothing shows what it is given."""

import ast

from exportable.facts.inference.evaluator import Evaluator
from exportable.facts.values import Kind
from exportable.syntax.nodes import called, last_name

TORCH_ONLY_METHODS = frozenset(
    """unsqueeze permute contiguous expand expand_as view_as reshape_as type_as masked_fill new_zeros
    new_ones new_full new_empty new_tensor softmax log_softmax sigmoid relu clamp clamp_min clamp_max narrow
    detach repeat_interleave index_select unbind chunk topk bmm unflatten""".split()
)
"""Their receiver can only be a tensor."""
SHARED_METHODS = frozenset(
    """view reshape transpose flatten squeeze sum mean max min argmax argmin any all abs repeat clone gather
    pow exp sqrt norm matmul unique isnan isinf isfinite nonzero flip roll unfold cumsum amax amin std var
    long""".split()
)
"""Their receiver is probably a tensor."""
_TENSOR_ATTRIBUTES = TORCH_ONLY_METHODS | SHARED_METHODS | {"shape", "dim", "numel", "dtype", "float", "ndim"}
_LEAVE_THE_GRAPH = {"item", "tolist", "numpy", "cpu"}
_START_WITH_A_TENSOR = (TORCH_ONLY_METHODS | SHARED_METHODS | {"sort", "argsort", "zeros_like", "ones_like"}) - {"pow"}
_JOINS = ("cat", "concat", "stack")
_TAKE_SIZES = {"view", "reshape", "expand", "unflatten", "zeros", "ones", "empty", "arange", "new_zeros", "new_ones"}
_AROUND_A_SIZE = (ast.BinOp, ast.Tuple, ast.List)


def is_array_index(index: ast.expr) -> bool:
    """Whether only a tensor or an array takes this index."""
    return isinstance(index, (ast.Tuple, ast.List)) or (isinstance(index, ast.Constant) and index.value in (None, ...))


def used_as_tensor(code: Evaluator, node: ast.expr) -> bool:
    """Whether its function asks a name for something that a tensor has and a list has not."""
    if not isinstance(node, ast.Name):
        return isinstance(node, ast.Subscript) and is_array_index(node.slice)
    function = code.function(node)
    if function is None:
        return False
    uses = code.reads(function, node.id)
    for read, use in uses:
        if isinstance(use, ast.Subscript) and use.value is read and is_array_index(use.slice):
            return True
        if isinstance(use, ast.Attribute) and (
            use.attr in _TENSOR_ATTRIBUTES or (use.attr == "size" and getattr(code.parent(use), "func", None) is use)
        ):
            return True
    if function.name == "__init__" or not is_argument(code, node):
        return False
    return any(_needs_a_tensor(code, read, use) for read, use in uses if is_argument(code, read))


def is_argument(code: Evaluator, name: ast.Name) -> bool:
    """Whether a name still holds what the function's caller passed."""
    definition = code.definition(name)
    return definition is not None and definition.kind == "parameter"


def _needs_a_tensor(code: Evaluator, read: ast.Name, use: ast.AST | None) -> bool:
    # lengths.tolist()
    if isinstance(use, ast.Attribute):
        return use.attr in _LEAVE_THE_GRAPH
    # scores @ values
    if isinstance(use, ast.BinOp):
        return isinstance(use.op, ast.MatMult)
    # points[order], where `order` is a tensor
    if isinstance(use, ast.Subscript):
        return use.value is read and isinstance(use.slice, ast.Name) and _is_proven_tensor(code, use.slice)
    # torch.cat([x, skip])
    if isinstance(use, (ast.List, ast.Tuple)):
        call = code.parent(use)
        return called(call) in _JOINS and _is_first_argument(use, call) and _is_of_torch(code, call)
    if not isinstance(use, ast.Call) or not _is_first_argument(read, use):
        return False
    # torch.topk(scores, k), F.pad(mask, ...)
    if name := code.qualified(use.func):
        return name.startswith("torch.nn.functional.") or (
            _is_of_torch(code, use) and called(use) in _START_WITH_A_TENSOR
        )
    # self.embedding(tokens)
    layer = code.value(use.func)
    names = [built.code.qualified(built.call.func) or "" for built in layer.built]
    return layer.kind is Kind.LAYER and bool(names) and all(map(_takes_only_tensors, names))


def _takes_only_tensors(layer: str) -> bool:
    return layer.startswith("torch.nn.") and not layer.endswith(("Sequential", "Identity", "LSTM", "GRU", "RNN"))


def _is_proven_tensor(code: Evaluator, node: ast.expr) -> bool:
    value = code.value(node)
    return value.is_tensor and value.proven


def _is_first_argument(node: ast.AST, call: ast.AST | None) -> bool:
    return isinstance(call, ast.Call) and call.args[:1] == [node]


def _is_of_torch(code: Evaluator, call: ast.AST | None) -> bool:
    return isinstance(call, ast.Call) and (code.qualified(call.func) or "").startswith("torch.")


def used_as_size(code: Evaluator, name: ast.Name) -> bool:
    """Whether its function gives a name as a tensor's size, as in `x.view(b, rows, cols // 2, -1)`."""
    function = code.function(name)
    definitions = code.definitions(name)
    for read, holder in code.reads(function, name.id) if function else ():
        while isinstance(holder, _AROUND_A_SIZE):
            holder = code.parent(holder)
        if isinstance(holder, ast.keyword):
            is_size = holder.arg in ("size", "shape") and _is_of_torch(code, code.parent(holder))
        else:
            is_size = isinstance(holder, ast.Call) and _takes_sizes(code, holder, read)
        if is_size and code.definitions(read) == definitions:
            return True
    return False


def _takes_sizes(code: Evaluator, call: ast.Call, read: ast.Name) -> bool:
    name = last_name(call.func)
    if name not in _TAKE_SIZES or (call.args == [read] and name != "arange"):  # `x.view(shape)` is given a sequence
        return False
    if name == "unflatten" or (name == "reshape" and code.qualified(call.func)):
        return not _is_first_argument(read, call)  # That is the axis, or the tensor.
    return True
