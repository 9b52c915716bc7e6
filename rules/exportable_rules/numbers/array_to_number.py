"""A tensor's values go through NumPy, only to end as Python numbers: a period, a count, a position."""

import ast

from exportable.authoring import Code, Edit, Harm, Helper, Kind, Replace, Report, Reports, Rule, assumed
from exportable.facts.sizes.consumers import only_checked
from exportable.syntax.nodes import called
from exportable_rules.graph._array_calls import Calls
from exportable_rules.graph._array_terms import Untranslatable, template

rule = Rule("array-to-number", Harm.WRONG)

_ITEM, _LIST = Helper("size_rounding", "_sym_item"), Helper("size_rounding", "_sym_list")
_LONGEST_LIST = 16
_ITERATING = ("enumerate", "zip", "list", "tuple", "len")


@rule.on_call("numpy", "array", "asarray")
def into_numpy(call: ast.Call, code: Code) -> Reports:
    tensor = code.operand(call) if code.watched else None
    if not (tensor and code.value(tensor).is_tensor and code.value(call).kind is Kind.ARRAY):
        return
    if code.value(tensor).weight or only_checked(code, call):
        return
    fixes = []
    for hands_on_lists in (True, False):
        detour = _Detour(code, hands_on_lists)
        try:
            detour.follow(call)
        except Untranslatable:
            continue
        assumes = "the code that uses these numbers can take dynamic ones"
        fixes.append(assumed("Read the numbers without NumPy during export", assumes, *detour.edits.values()))
        if not detour.hands_on:
            break
    if fixes:
        message = "these values become Python numbers by way of NumPy, where no export can follow them"
        yield Report(call, message, fixes[0], fallbacks=fixes[1:])


class _Detour:
    """The arrays that come of one tensor. During export each stays a tensor, up to where numbers are taken from it."""

    def __init__(self, code: Code, hands_on_lists: bool) -> None:
        """With `hands_on_lists`, other functions get a list of numbers in place of an array, and else the tensor."""
        self._code, self._hands_on_lists = code, hands_on_lists
        self._translator = Calls(code, precise=False)
        self.edits: dict[ast.expr, Edit] = {}
        self.hands_on = False

    def follow(self, node: ast.expr) -> None:
        """Makes the edits for an array, and for all that is worked out from it. Raises `Untranslatable`."""
        code = self._code
        while outer := self._numpy_step(node):
            node = outer
        array, user = self._translator.term(node), code.parent(node)
        tensor = template(array.node)
        call = code.parent(user) if isinstance(user, ast.Attribute) else None
        if isinstance(call, ast.Call) and called(call) in ("item", "tolist"):
            self._replace(call, f"{{f}}({tensor})", _ITEM if called(call) == "item" else _LIST)
        elif code.value(node).kind is Kind.INT and isinstance(user, ast.Call) and called(user) == "int":
            self._replace(user, f"{{f}}({tensor})", _ITEM)
        elif code.value(node).kind is not Kind.ARRAY:
            self._replace(node, f"{{f}}({tensor})", _ITEM)
        elif self._gives_only_items(node):
            self._replace(node, f"{{f}}({tensor})", _LIST)
        elif isinstance(user, ast.Assign) and len(user.targets) == 1 and isinstance(user.targets[0], ast.Name):
            self._replace(node, tensor)
            self._translator.bind(user.targets[0], array)
            for use in code.uses(user.targets[0]):
                if code.definition(use) is None or not isinstance(use.ctx, ast.Load):
                    raise self._translator.refuse(use)
                self.follow(use)
        elif self._indexes_a_tensor(node):
            self._replace(node, tensor)
        elif self._leaves_the_function(node) and self._is_short(node):
            self.hands_on = True
            self._replace(node, f"{{f}}({tensor})" if self._hands_on_lists else tensor, _LIST)
        else:
            raise self._translator.refuse(code.statement(node))

    def _replace(self, node: ast.expr, text: str, helper: Helper = _ITEM) -> None:
        if text != template(node):
            self.edits[node] = Replace(node, text, f=helper)

    def _numpy_step(self, node: ast.expr) -> ast.expr | None:
        """The operation of NumPy that takes this array, if it gives another array or one of NumPy's scalars."""
        code = self._code
        if code.value(node).kind is not Kind.ARRAY:
            return None
        outer = code.parent(node)
        if isinstance(outer, ast.Attribute) and called(code.parent(outer)) not in ("", "item", "tolist"):
            outer = code.parent(outer)
        elif isinstance(outer, ast.Call) and not (code.qualified(outer.func) or "").startswith("numpy."):
            return None
        if not isinstance(outer, (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.Call)):
            return None
        value = code.value(outer)
        return outer if value.kind in (Kind.ARRAY, Kind.BOOL) or value.is_number else None

    def _gives_only_items(self, node: ast.expr) -> bool:
        """Whether a list of numbers would do as well as this array."""
        code = self._code
        match code.parent(node):
            case ast.Assign(targets=[ast.Name() as name]):
                uses = code.uses(name)
                return bool(uses) and all(map(self._gives_only_items, uses))
            case ast.Subscript(value=array, slice=index, ctx=ast.Load()):
                return array is node and code.value(index).kind is Kind.INT and self._is_short(node)
            case ast.Assign(targets=[ast.Tuple()]) | ast.For() | ast.comprehension() | ast.Starred():
                return self._is_short(node)
            case user:
                return called(user) in _ITERATING and self._is_short(node)

    def _is_short(self, array: ast.expr) -> bool:
        """Whether it has one axis, of a length that is small and never changes."""
        seen = self._code.seen(array)
        return bool(seen and seen.sizes and len(seen.sizes) == 1 and 0 < (seen.sizes[0] or 0) <= _LONGEST_LIST)

    def _holder(self, node: ast.expr) -> ast.AST | None:
        """What takes a value, or the tuple that it is in."""
        holders = self._code.ancestors(node)
        return next((each for each in holders if not isinstance(each, (ast.Tuple, ast.keyword))), None)

    def _indexes_a_tensor(self, node: ast.expr) -> bool:
        holder = self._holder(node)
        return isinstance(holder, ast.Subscript) and self._code.value(holder.value).is_tensor

    def _leaves_the_function(self, node: ast.expr) -> bool:
        holder = self._holder(node)
        if isinstance(holder, ast.Call):
            return bool(self._code.callees(holder)) or self._code.value(holder.func).kind is Kind.LAYER
        return isinstance(holder, ast.Return)
