"""Whether evaluating code does anything but give a value."""

import ast

from exportable.facts.inference.evaluator import Evaluator
from exportable.facts.inference.shapes import KEEPS_SHAPE, REDUCTIONS
from exportable.facts.inference.usage import SHARED_METHODS, TORCH_ONLY_METHODS
from exportable.syntax.nodes import COMPREHENSIONS, Function, contains, end, integer, last_name, start, statements, walk

_PURE_BUILTINS = """abs all any bool callable dict divmod enumerate float format frozenset getattr hasattr
    int isinstance issubclass len list max min pow range repr reversed round set slice sorted str sum tuple
    type zip"""
_PURE_METHODS = {
    *TORCH_ONLY_METHODS,
    *SHARED_METHODS,
    *KEEPS_SHAPE,
    *REDUCTIONS,
    *"""size dim ndimension numel nelement item tolist numpy stride is_contiguous is_floating_point
    is_complex is_integer eq ne lt le gt ge equal allclose isclose add sub mul div neg t split select median
    count_nonzero logical_and logical_or format join keys values items get startswith endswith lower upper
    count index astype diagonal movedim moveaxis swapaxes swapdims tensor_split""".split(),
}
_IMPURE_WORDS = ("rand", "dropout", "normal", "bernoulli", "multinomial", "poisson", "gumbel", "rrelu", "seed", "set_")
_IMPURE_NAMES = {*"save load batch_norm instance_norm embedding copyto put fill_diagonal shuffle".split()}
_PURE_MODULES = {*"torch torch.nn.functional torch.linalg torch.fft torch.special math numpy einops".split()}


_LIST_MUTATORS = {"append", "extend", "insert", "pop", "remove", "reverse", "sort", "clear", "update"}


def is_in_place(name: str) -> bool:
    """Whether a function or method is named as torch names those that write to their tensor."""
    return name.endswith("_") and not name.endswith("__")


def mutates(method: str) -> bool:
    """Whether a method of this name changes its tensor, list or dict."""
    return method in _LIST_MUTATORS or is_in_place(method)


def has_effects(*nodes: ast.AST) -> bool:
    """Whether code visibly assigns inside an expression, or works in place. `is_pure` proves that it does neither."""
    return any(
        isinstance(part, ast.NamedExpr) or (isinstance(part, ast.Call) and _writes(part)) for part in walk(*nodes)
    )


def _writes(call: ast.Call) -> bool:
    asked = any(keyword.arg in ("out", "inplace") and integer(keyword.value) != 0 for keyword in call.keywords)
    return asked or (mutates if isinstance(call.func, ast.Attribute) else is_in_place)(last_name(call.func) or "")


def is_pure(code: Evaluator, node: ast.AST, depth: int = 0) -> bool:
    for part in walk(node):
        if isinstance(part, (ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom)):
            return False
        if isinstance(part, ast.Call) and not _call_is_pure(code, part, depth):
            return False
    return True


def _call_is_pure(code: Evaluator, call: ast.Call, depth: int) -> bool:
    if any(keyword.arg in ("out", "inplace") for keyword in call.keywords):
        return False
    qualified = code.qualified(call.func)
    module, _, name = qualified.rpartition(".") if qualified else ("", "", last_name(call.func) or "")
    if module == "builtins":
        return name in _PURE_BUILTINS.split() or name.endswith(("Error", "Exception"))
    if name == "normalize" and module.startswith("torch"):
        return True
    if name.endswith("_") or name in _IMPURE_NAMES or any(word in name for word in _IMPURE_WORDS):
        return False
    if qualified:
        # `F.relu(x, True)` writes to `x`.
        activation = module == "torch.nn.functional" and name.endswith(
            ("lu", "lu6", "tanh", "swish", "mish", "sigmoid")
        )
        return module in _PURE_MODULES and not (activation and len(call.args) > 1 + (name in ("leaky_relu", "elu")))
    if isinstance(call.func, ast.Attribute) and not code.is_self(call.func.value) and name in _PURE_METHODS:
        return not code.value(call.func.value).built
    callees = code.callees(call) if depth < 3 and not code.class_of(call.func) else []
    return bool(callees) and all(_function_is_pure(other, function, depth + 1) for other, function in callees)


def _function_is_pure(code: Evaluator, function: Function, depth: int) -> bool:
    for statement in statements(function.body):
        if isinstance(statement, (ast.Global, ast.Nonlocal, ast.Delete, ast.AugAssign, ast.With)):
            return False
        targets = statement.targets if isinstance(statement, ast.Assign) else [getattr(statement, "target", None)]
        if any(isinstance(part, (ast.Attribute, ast.Subscript)) for part in walk(*filter(None, targets))):
            return False
    return all(is_pure(code, statement, depth) for statement in function.body)


def always_evaluated(code: Evaluator, node: ast.expr) -> bool:
    """Whether an expression is evaluated exactly once each time that its statement runs."""
    child: ast.AST = node
    for holder in code.ancestors(node):
        if isinstance(holder, ast.stmt):
            repeated = isinstance(holder, (ast.While, ast.Assert, ast.FunctionDef, ast.ClassDef, ast.Try))
            return not repeated and not (isinstance(holder, ast.With) and child is not holder.items[0])
        if isinstance(holder, (ast.Lambda, ast.ExceptHandler, ast.match_case)):
            return False
        if isinstance(holder, COMPREHENSIONS) and not contains(holder.generators[0].iter, node):
            return False
        if isinstance(holder, ast.IfExp) and child is not holder.test:
            return False
        if isinstance(holder, ast.BoolOp) and child is not holder.values[0]:
            return False
        if isinstance(holder, ast.Compare) and child in holder.comparators[1:]:
            return False
        child = holder
    return False


def can_hoist(code: Evaluator, node: ast.expr) -> bool:
    """Whether an expression can be worked out in a statement of its own, just before the one that it is in."""
    statement = code.statement(node)
    if not always_evaluated(code, node) or code.is_elif(statement):
        return False
    scope: ast.AST = statement
    if isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value:
        if not contains(statement.value, node):
            return is_pure(code, statement)
        scope = statement.value
    earlier = [part for part in walk(scope) if isinstance(part, ast.expr) and end(part) <= start(node)]
    # `a if node else b` is the one place where what is written earlier runs later, which only makes this stricter.
    calls = [part for part in earlier if isinstance(part, (ast.Call, ast.NamedExpr))]
    if not calls and not any(isinstance(part, ast.NamedExpr) for part in walk(node)):
        return is_pure(code, node) or not any(isinstance(part, (ast.BinOp, ast.Subscript)) for part in earlier)
    return is_pure(code, node) and all(is_pure(code, call) for call in calls)
