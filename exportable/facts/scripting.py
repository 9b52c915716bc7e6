"""Whether TorchScript could compile a function. One that it can compile today must still compile after a fix."""

import ast
import re

from exportable.facts.code import Code
from exportable.syntax.nodes import FUNCTIONS, Function, called, calls_in, parameters, walk

_NO_SUCH_SYNTAX = (
    *(ast.Try, ast.Lambda, ast.Yield, ast.YieldFrom, ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom),
    *(ast.Set, ast.SetComp, ast.NamedExpr, ast.ClassDef, *FUNCTIONS),
)
_PYTHON_LIBRARIES = ("numpy.", "einops.", "scipy.", "cv2.", "copy.")
_DEEPEST_CALL = 3


def may_script(code: Code, node: ast.AST) -> bool:
    """False only where the source shows that TorchScript cannot compile the function around a node."""
    function = code.function(node)
    if function is not None:
        return not _is_refused(code, function, 0)
    owner = code.owner(node)
    return not (owner and any(base.startswith("torch.autograd.") for base in code.bases(owner)))


def _is_refused(code: Code, function: Function, depth: int) -> bool:
    arguments = function.args
    if (
        arguments.vararg
        or arguments.kwarg
        or any(arguments.kw_defaults)
        or any(map(_has_no_form, walk(*function.body)))
        or _has_untyped_default(code, function)
    ):
        return True
    if "is_scripting" in code.text(function):
        return False
    # TorchScript leaves out a branch whose test it can decide, so only the calls outside all branches count.
    straight = [statement for statement in function.body if isinstance(statement, (ast.Assign, ast.Return, ast.Expr))]
    unconditional = [each for each in straight if not any(isinstance(part, ast.IfExp) for part in walk(each))]
    return any(_calls_python(code, call, depth) for call in calls_in(*unconditional))


def _has_no_form(node: ast.AST) -> bool:
    """Whether TorchScript's parser refuses a node, wherever it stands."""
    if isinstance(node, (ast.ListComp, ast.DictComp, ast.GeneratorExp)):
        return len(node.generators) > 1 or bool(node.generators[0].ifs)
    return isinstance(node, _NO_SUCH_SYNTAX) or (isinstance(node, ast.keyword) and node.arg is None)


def _has_untyped_default(code: Code, function: Function) -> bool:
    """TorchScript takes a parameter with no type for a tensor, and so refuses `def pad(x, dim=-1)`."""
    if re.search(r"#\s*type:(?!\s*ignore)", code.text(function)) or code.source.mentions("_overload"):
        return False  # the types may be given there
    defaults = parameters(function.args)
    untyped = [defaults[each.arg] for each in function.args.args if each.annotation is None]
    return any(_is_literal_other_than_none(default) for default in untyped)


def _is_literal_other_than_none(node: ast.expr | None) -> bool:
    if isinstance(node, ast.UnaryOp):
        node = node.operand
    return isinstance(node, (ast.Tuple, ast.List)) or (isinstance(node, ast.Constant) and node.value is not None)


def _calls_python(code: Code, call: ast.Call, depth: int) -> bool:
    name = code.qualified(call.func) or ""
    if called(call) == "super" or (name.startswith(_PYTHON_LIBRARIES) and ".layers." not in name):
        return True
    # A method may be overridden, and a decorator such as `torch.jit.ignore` keeps a function from the compiler.
    callees = code.callees(call) if depth < _DEEPEST_CALL and isinstance(call.func, ast.Name) else []
    return bool(callees) and all(
        not (callee.decorator_list or other.owner(callee)) and _is_refused(other, callee, depth + 1)
        for other, callee in callees
    )
