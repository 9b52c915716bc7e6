import ast
import re
from collections.abc import Iterator

from exportable.authoring import (
    DYNAMO,
    TRACING,
    After,
    Before,
    Code,
    Edited,
    Failure,
    Fix,
    Fresh,
    Harm,
    Helper,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    always,
    assumed,
    block,
    during_export,
)
from exportable.facts.branches.no_ops import RESIZE_PARAMETERS
from exportable.facts.dependence import evidence
from exportable.facts.effects import can_hoist
from exportable.facts.exceptions import raises
from exportable.facts.sizes.origins import asked_checks, may_select
from exportable.syntax.guard import mentions_guard
from exportable.syntax.nodes import bind, called, calls_in, last_name, names_in

rule = Rule("unknown-size", Harm.FAILS, DYNAMO)

_BY_ROW = re.compile(r"(batch|instance|group)_?norm(\dd)?|\w*pool[123]d|Sequential", re.IGNORECASE)
_ASK_IF_EMPTY = ("scaled_dot_product_attention", "cdist")
_ROUNDS_EXACTLY = re.compile(r"\b_(exact_(mul|div|floordiv)|scaled_size)")
_NEVER_EMPTY = Helper("resized", "_never_empty")
_OPPOSITES = {ast.Eq: "!=", ast.NotEq: "==", ast.Lt: ">=", ast.LtE: ">", ast.Gt: "<=", ast.GtE: "<"}
_SPARE_ROW = "# With a spare row, the exporter knows that this is not empty.\n{padded} = {F}.pad({x}, {amounts})"
_NOT_TRACING = Template("not {tracing}", tracing=TRACING)
"""`torch._check` takes no traced size. Nor does TorchScript compile it."""
_NOT_WRITTEN = "nothing is written through this view"
_REORDERING = ("transpose", "permute", "movedim", "swapaxes", "t")
_ADVICE = (
    "keep every row and mask the result. If it is never empty, say so with `torch._check(x.size(0) > 0)`; "
    "the ONNX graph drops that check"
)


@rule.on(ast.Call, watched=True)
def operator(call: ast.Call, code: Code) -> Reports:
    if not (code.failed(Failure.UNKNOWN_EMPTINESS) and code.blamed(call) and call.args):
        return
    name = _torch_name(code, call)
    if name in _ASK_IF_EMPTY or _BY_ROW.fullmatch(name):
        message = f"`{name}` asks whether its input is empty, and the exporter cannot tell: values decide its size"
        spare_row = None if name in _ASK_IF_EMPTY else _with_spare_row(code, call)
        fixes = list(filter(None, (_as_never_empty(code, call), spare_row)))
        yield Report(call, message, next(iter(fixes), None), _ADVICE, fallbacks=fixes[1:])


@rule.on_call("interpolate")
def resize(call: ast.Call, code: Code) -> Reports:
    """A size that is rounded with Python's precision is read from a tensor, so the exporter knows nothing of it."""
    # Where the exporter gets past that by falling back on a strict export, the size is rounded in float32 after all.
    is_suspect = code.failed(Failure.UNKNOWN_EMPTINESS) or code.blamed(call)
    if not (is_suspect and _ROUNDS_EXACTLY.search(code.source.text) and code.is_torch_call(call, "interpolate")):
        return
    size = (bind(call, RESIZE_PARAMETERS) or {}).get("size")
    if evidence(code, size) and not called(code.parent(call) or call).startswith(_NEVER_EMPTY.name):
        edit = always(Replace(call, "{f}({call})", f=_NEVER_EMPTY, call=call))
        fix = assumed("Tell the exporter that it is not empty", "the batch is never empty", edit)
        yield Report(call, "the exporter may not know that the sizes of this resize are positive", fix, hint=True)


@rule.on(ast.If, watched=True)
def skipped_checks(guard: ast.If, code: Code) -> Reports:
    """What the model insists on is true of every input that it takes, so the exporter may be told."""
    later = code.after(guard)
    if not (code.failed(Failure.UNKNOWN_SIZE) and mentions_guard(guard.test)):
        return
    if code.during_export(guard.test) is not False:
        return
    stopped = next((statement for statement in later if code.blamed(statement)), None)
    if stopped is None or "._check(" in code.text(later[0]):
        return
    if truths := list(_insisted(code, guard)):
        checks = block([Template("{torch}._check({truth})", truth=truth) for truth in truths])
        edit = during_export(After(guard, checks), _NOT_TRACING, scripts=False)
        fix = assumed("Tell the exporter what the model has checked", "the graph gets only inputs that pass", edit)
        message = f"the exporter cannot tell a size here, and does not see the check at line {guard.lineno}"
        yield Report(stopped, message, fix)


@rule.on(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return, ast.Expr, watched=True)
def open_question(statement: ast.stmt, code: Code) -> Reports:
    """An operator asks about a number that was read from a tensor."""
    if not (code.failed(Failure.UNKNOWN_SIZE) and code.blamed(statement)):
        return
    # x.transpose(1, 2).view(b, -1, rows, columns)   ->   x.transpose(1, 2).contiguous().view(b, -1, rows, columns)
    viewed = _viewed_tensor(code, statement)
    copy = Replace(viewed, "{x}.contiguous()", x=viewed) if viewed else None
    fixes = []
    if viewed and copy and called(code.origin(viewed)) in _REORDERING:
        fixes.append(assumed("View a contiguous copy during export", _NOT_WRITTEN, copy))
    if tests := _tests_in_scope(code, statement):
        checks = Before(statement, block([Template("{torch}._check({test})", test=test) for test in tests]))
        title, holds = "Tell the exporter what held on every probe", f"`{' and '.join(tests)}` for every input"
        fixes.append(assumed(title, holds, during_export(checks, _NOT_TRACING, scripts=False)))
        if copy:
            both = [during_export(edit, _NOT_TRACING, scripts=False) for edit in (checks, copy)]
            fixes.append(assumed(f"{title}, and view a contiguous copy", f"{holds}, and that {_NOT_WRITTEN}", *both))
    if fixes:
        message = "an operator here asks about a size that was read from a tensor, and the exporter cannot tell"
        yield Report(statement, message, fixes[0], fallbacks=fixes[1:])


def _viewed_tensor(code: Code, statement: ast.stmt) -> ast.expr | None:
    """What a statement views. Were that contiguous, the view's strides could be found without comparing sizes."""
    views = [call for call in calls_in(statement) if code.is_torch_call(call, "view", "reshape", "unflatten")]
    return next((x for x in map(code.operand, views) if x and called(x) != "contiguous"), None)


def _tests_in_scope(code: Code, statement: ast.stmt) -> list[str]:
    """The checks that dynamo asked for, unless they name a variable of a comprehension."""
    tests = asked_checks(code, statement)
    names = names_in(*map(ast.parse, tests)) - {"min", "max", "abs"}
    return tests if all(code.definitions_at(name, statement) for name in names) else []


def _torch_name(code: Code, call: ast.Call) -> str:
    """The name of the layer or function of torch that a call runs, or "" for any other call."""
    if (seen := code.seen(call.func)) and seen.classes and seen.classes[0].startswith("torch.nn."):
        return seen.classes[0].rpartition(".")[2]
    name = last_name(call.func) or ""
    return name if code.is_torch_call(call, name) else ""


def _as_never_empty(code: Code, call: ast.Call) -> Fix | None:
    """For an operand that was cut or resized to a number from a tensor, and has no name for a check to use."""
    x = call.args[0]
    if may_select(code) or asked_checks(code, code.statement(call)) or called(x).startswith(_NEVER_EMPTY.name):
        return None
    edit = always(Replace(x, "{f}({x})", f=_NEVER_EMPTY, x=x))
    return assumed("Tell the exporter that it is not empty", "this tensor is never empty", edit)


def _with_spare_row(code: Code, call: ast.Call) -> Fix | None:
    """The fix that pads the input by one row and cuts it off the result. It is right even when nothing is selected."""
    x, padded = call.args[0], Fresh("padded")
    seen, rank = code.seen(x), code.value(x).likely_rank
    if not (seen and rank and 0 in seen.dynamic_axes and code.is_pure(x) and can_hoist(code, call)):
        return None
    first = Template(_SPARE_ROW, padded=padded, x=x, amounts=str([0, 0] * (rank - 1) + [0, 1]))
    instead = Template("{call}[: {x}.size(0)]", call=Edited(call, Replace(x, "{padded}", padded=padded)), x=x)
    if not isinstance(code.statement(call), (ast.Assign, ast.Return, ast.Expr)):
        return None
    edits = Before(call, first), Replace(call, instead)
    return assumed("Add a spare row during export", "no row's result depends on another row", *edits)


def _insisted(code: Code, check: ast.stmt) -> Iterator[Template]:
    """The comparisons of numbers without which a statement raises."""
    match check:
        case ast.Assert(test=test):
            parts = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]
            yield from (Template("{part}", part=part) for part in parts if _compares_numbers(code, part))
        case ast.If(test=test, body=body, orelse=[]):
            parts = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]
            match [part for part in parts if not mentions_guard(part)]:
                case []:
                    yield from (truth for statement in body for truth in _insisted(code, statement))
                case [ast.Compare(left=left, ops=[op], comparators=[right]) as failure] if raises(body):
                    if _compares_numbers(code, failure):
                        yield Template(f"{{left}} {_OPPOSITES[type(op)]} {{right}}", left=left, right=right)


def _compares_numbers(code: Code, test: ast.expr) -> bool:
    if not (isinstance(test, ast.Compare) and len(test.ops) == 1 and type(test.ops[0]) in _OPPOSITES):
        return False
    return code.is_pure(test) and all(code.value(side).is_number for side in (test.left, *test.comparators))
