"""The value of a local name, a parameter or an attribute."""

import ast
import re

from exportable.facts.flow import Definition, stored
from exportable.facts.inference.arithmetic import arithmetic
from exportable.facts.inference.evaluator import Evaluator
from exportable.facts.inference.usage import is_argument, is_array_index, used_as_size, used_as_tensor
from exportable.facts.values import (
    LIKELY_TENSOR,
    NUMBERS,
    TENSOR,
    UNKNOWN,
    Kind,
    Value,
    derived,
    join,
    replace,
    sequence_of,
)
from exportable.syntax.nodes import Function, dotted, parameters

_RESHAPE_IN_PLACE = {"squeeze_", "unsqueeze_", "resize_", "resize_as_", "t_", "transpose_", "set_", "as_strided_"}
_CHANGE_A_LIST = {"append", "extend", "insert", "pop", "remove", "reverse", "sort", "clear", "add_module"}
_ANNOTATED = {"int": Kind.INT, "float": Kind.NUMBER, "bool": Kind.BOOL, "str": Kind.OTHER, "ndarray": Kind.ARRAY}
_IS_FIXED = re.compile(r"^[cC]$|chan|_ch$|dims?$|features$|heads?$|groups?$|classes$|window|patch|kernel")
"""The names of numbers that are a model's settings, though they are sizes too."""
_PLAIN = (*NUMBERS, Kind.BOOL, Kind.NONE, Kind.OTHER, Kind.OBJECT, Kind.ARRAY)
"""What no later use of a name tells more about."""


def name_value(code: Evaluator, name: ast.Name) -> Value:
    definitions = code.definitions(name)
    if not definitions:
        constant = code.module_constant(name)
        return code.value(constant).guessed() if constant else UNKNOWN
    if isinstance(name.ctx, ast.Store) and not isinstance(code.parent(name), ast.AugAssign):
        definitions = [stored(code, name)[0]]
    value = join([_defined(code, definition) for definition in definitions])
    function = code.function(definitions[0].node)
    if function and _is_size_argument(code, function, name, value):
        return Value(Kind.INT, sized=True)
    if function is None or value.kind in _PLAIN:
        return value
    uses = code.reads(function, name.id)
    attributes = {use.attr for _, use in uses if isinstance(use, ast.Attribute)}
    if value.kind is Kind.UNKNOWN and not value.sized and used_as_tensor(code, name):
        value = LIKELY_TENSOR
    if value.kind in (Kind.SEQUENCE, Kind.SHAPE, Kind.LAYER):
        if attributes & _CHANGE_A_LIST or _item_stored(uses):
            return _after_changes(code, value, uses)
        is_list = any(isinstance(definition.expression, ast.List) for definition in definitions)
        is_lent = is_list and any(isinstance(use, ast.Call) and code.callees(use) for _, use in uses)
        return value.guessed() if is_lent else value
    if not value.is_tensor:
        return value
    if attributes & _RESHAPE_IN_PLACE or any(
        isinstance(use, ast.Attribute) and type(use.ctx) is ast.Store for _, use in uses
    ):
        return Value(Kind.TENSOR, value.proven, floating=value.floating)
    return value.with_rank(_unpacked_rank(code, name, uses)) if value.rank is None else value


def _is_size_argument(code: Evaluator, function: Function, name: ast.Name, value: Value) -> bool:
    """Whether a number came as an argument from callers that are not known, and is used as a size.

    That is the `rows` of `def forward(self, x, rows, cols)`, or of `rows, cols = grid`. A run needs no such guess.
    """
    if code.watched or value.sized or value.kind not in (Kind.UNKNOWN, Kind.INT) or function.name == "__init__":
        return False
    definition = code.definition(name)
    if definition and definition.kind == "assign" and definition.position and definition.value:
        definition = code.definition(definition.value)
    if definition is None or not isinstance(parameter := definition.node, ast.arg) or definition.kind != "parameter":
        return False
    if parameters(function.args).get(parameter.arg) is not None or _IS_FIXED.search(name.id):
        return False
    if not used_as_size(code, name) or used_as_tensor(code, name) or function in code.given:
        return False
    # What a known caller passes has been looked at and was no size, unless a `forward` only hands it on.
    return all(_is_input_of_forward(other, argument) for other, argument in code.passed(function, parameter.arg))


def _is_input_of_forward(code: Evaluator, node: ast.expr) -> bool:
    function = code.function(node)
    if function is None or function.name != "forward" or not isinstance(node, ast.Name):
        return False
    return is_argument(code, node) and code.value(node).kind is Kind.UNKNOWN


_Uses = list[tuple[ast.Name, ast.AST | None]]


def _item_stored(uses: _Uses) -> bool:
    return any(
        isinstance(use, ast.Subscript) and use.value is read and type(use.ctx) is not ast.Load for read, use in uses
    )


def _after_changes(code: Evaluator, value: Value, uses: _Uses) -> Value:
    if value.kind is Kind.LAYER:
        return value.guessed()
    items = [] if value.items == () else [value.item()]
    for _, use in uses:
        holder = use and code.parent(use)
        if isinstance(use, ast.Attribute) and isinstance(holder, ast.Call) and use.attr == "append" and holder.args:
            items.append(code.value(holder.args[0]))
        elif isinstance(use, ast.Subscript) and isinstance(holder, ast.Assign) and use in holder.targets:
            items.append(code.value(holder.value))
    return sequence_of(join(items).guessed(), value.proven)


def _unpacked_rank(code: Evaluator, name: ast.Name, uses: _Uses) -> int | None:
    """The rank that an earlier unpacking proves: `b, c, h, w = x.shape` has already raised unless it is 4."""
    for read, use in uses:
        if not (isinstance(use, ast.Attribute) and use.attr in ("shape", "size")):
            continue
        shape = use if use.attr == "shape" else code.parent(use)
        statement = shape and code.parent(shape)
        if not (
            isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], (ast.Tuple, ast.List))
        ):
            continue
        if statement.value is not shape or any(isinstance(element, ast.Starred) for element in target.elts):
            continue
        if statement in code.dominators(name) and code.unchanged(read, name):
            return len(target.elts)
    return None


def _defined(code: Evaluator, definition: Definition) -> Value:
    node = definition.node
    if definition.kind == "parameter" and isinstance(node, ast.arg):
        return code.remember(node, lambda: _parameter(code, node))
    if definition.value is None:
        return UNKNOWN
    value = code.value(definition.value)
    if definition.kind == "augment" and isinstance(statement := code.parent(node), ast.AugAssign):
        before = code.value(statement.target)
        return replace(before, seen=None) if before.is_tensor else arithmetic(statement.op, before, value)
    if definition.kind == "loop":
        value = Value(Kind.LAYER) if value.kind is Kind.LAYER else value.item()
    for position in definition.position:
        value = value.item(position)
    return replace(value, seen=None) if value.seen else value


def _parameter(code: Evaluator, parameter: ast.arg) -> Value:
    function = code.function(parameter)
    if function is None or parameter in (function.args.vararg, function.args.kwarg):
        return UNKNOWN
    annotation = _spelled(parameter.annotation) if parameter.annotation else ""
    if re.fullmatch(r"(\w+\.)?(Float|Long|Bool)?Tensor", annotation):
        return TENSOR
    if "Tensor" in annotation:
        optional = re.fullmatch(r"(\w+\.)?Optional\[[\w.]+\]|[\w.]+ \| None", annotation)
        listed = re.match(r"(\w+\.)?(list|tuple|sequence)\[", annotation, re.IGNORECASE)
        return LIKELY_TENSOR if optional else sequence_of(LIKELY_TENSOR, proven=False) if listed else UNKNOWN
    defaults = parameters(function.args)
    default = defaults[parameter.arg]
    if function.name == "forward" and default is None and list(defaults)[1:2] == [parameter.arg] and not annotation:
        return _first_input(code, function, parameter)
    if annotation in ("bool", "str", "str | None") or type(getattr(default, "value", None)) is str:
        return Value(_ANNOTATED.get(annotation, Kind.OTHER))
    if function in code.given:
        given = code.given[function].get(parameter.arg)
        value = (given() if given else code.value(default) if default else UNKNOWN).guessed()
    else:
        passed = [other.value(argument) for other, argument in code.passed(function, parameter.arg)]
        value = join([*passed, *([code.value(default)] if default else [])]).guessed()
    if kind := _ANNOTATED.get(annotation.rpartition(".")[2]):
        return derived(kind, [value])
    return UNKNOWN if value.kind is Kind.NONE else value


def _spelled(annotation: ast.expr) -> str:
    """`ast.unparse`, which is slow, without the quotes of a string."""
    match annotation:
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return f"{_spelled(left)} | {_spelled(right)}"
        case ast.Constant(value=value):
            return str(value)
    return dotted(annotation) or ast.unparse(annotation)


def _first_input(code: Evaluator, forward: Function, parameter: ast.arg) -> Value:
    """A model's first input is a tensor, unless it is used as a list or dict would be."""
    for read in code.scope(forward).reads.get(parameter.arg, ()):
        use = code.parent(read)
        index = code.origin(use.slice) if isinstance(use, ast.Subscript) else None
        by_item = index is not None and not is_array_index(index) and not isinstance(index, ast.Compare)
        unpacked = isinstance(use, ast.Assign) and isinstance(use.targets[0], (ast.Tuple, ast.List))
        measured = (
            isinstance(use, ast.Call) and isinstance(use.func, ast.Name) and use.func.id in ("len", "zip", "enumerate")
        )
        if by_item or unpacked or measured or isinstance(use, (ast.For, ast.comprehension)):
            return UNKNOWN
    return LIKELY_TENSOR


def attribute_value(code: Evaluator, attribute: ast.Attribute) -> Value:
    """`self.name`, or an attribute of an instance of one of the project's classes."""
    if code.is_widely_stored(attribute):
        return UNKNOWN
    values = []
    stores = code.attribute_stores(attribute)
    for other, target in stores:
        if isinstance(target, ast.Call):
            values.append(replace(LIKELY_TENSOR, weight=True) if "register_" in ast.unparse(target.func) else UNKNOWN)
        else:
            value = _defined(other, stored(other, target)[0])
            is_early = getattr(other.function(target), "name", "") == "__init__" and not other.reached(target)
            values.append(value.before_the_call() if is_early else value)
    value = join(values)
    function = code.function(attribute)
    if value.is_tensor and not value.weight and function is not None:
        made_once = all(getattr(o.function(t), "name", "") == "__init__" for o, t in stores)
        value = replace(value, weight=made_once and code.is_self(attribute.value) and code.is_model(attribute.value))
    if not code.is_self(attribute.value) or code.may_be_replaced(attribute):
        return value.guessed()
    if value.kind is Kind.SEQUENCE:
        return value.guessed()
    return replace(value, size_of=None)
