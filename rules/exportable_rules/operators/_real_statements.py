"""Rewrites the statements that handle complex tensors into statements on real and imaginary parts.

A local `z` becomes `z_re` and `z_im`. Where a value leaves the rewritten statements it is packed: for dynamo into a
complex tensor again, and for the TorchScript exporter into a tuple, which the rest of the file's rewrite expects.
"""

import ast
import re
from collections.abc import Collection
from itertools import count

from exportable.authoring import Code, Edited, Helper, Hole, Replace, Template
from exportable.facts.complex_values import SHIFTS, TRANSFORMS, given_to, is_complex, torch_name, transform_name
from exportable.facts.effects import always_evaluated
from exportable.syntax.nodes import Function, children, dotted, is_store, last_name, names_in, same, walk
from exportable_rules.operators import _spectra
from exportable_rules.operators._real_arithmetic import Arithmetic, Pair, Unsupported, each, substituted

_METADATA = ("shape", "size", "ndim", "dim", "numel", "device", "is_cuda")


def handles_complex(code: Code, node: ast.AST) -> bool:
    return is_complex(code, node) or transform_name(code, node) is not None or torch_name(code, node) == "istft"


def own_nodes(statement: ast.stmt) -> list[ast.AST]:
    """The expressions of a simple statement, or of a compound statement's header."""
    return walk(*(child for child in children(statement) if isinstance(child, (ast.expr, ast.withitem))))


def is_stored_table(code: Code, node: ast.expr) -> bool:
    """Whether a name or attribute is set before the model runs, and afterwards only moved to a device."""
    if isinstance(node, ast.Name):
        return code.meaning(node) is not None and not code.qualified(node)
    if not (isinstance(node, ast.Attribute) and dotted(node.value) == "self"):
        return False
    return all(
        _moves(other.statement(store)) or not other.reached(store) for other, store in code.attribute_stores(node)
    )


def _moves(statement: ast.stmt) -> bool:
    """`self.table = self.table.to(device)`."""
    if not (isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Attribute)):
        return False
    method = getattr(statement.value, "func", None)
    return isinstance(method, ast.Attribute) and method.attr == "to" and same(method.value, target)


class RealStatements(Arithmetic):
    def __init__(self, code: Code, function: Function, statements: Collection[ast.stmt]) -> None:
        super().__init__(code)
        self.statements = statements
        self.is_native = code.exporter == "dynamo"
        """The exporter has a complex type and `torch.fft`."""
        self.uses_matrices = False
        self.hands_over_tuples = False
        """Whether a value passes as a tuple to or from other code, which must then be rewritten too."""
        self._taken = set(re.findall(r"(?<![\w.])\w+", code.text(function)))
        self._names: dict[str, Pair] = {}

    def new_name(self, wanted: str) -> str:
        name = next(name for n in count(1) if (name := f"{wanted}{n}" if n > 1 else wanted) not in self._taken)
        self._taken.add(name)
        return name

    def rewritten(self, statement: ast.stmt) -> list[Hole]:
        """The statements that do this one's work on real parts. Empty where it only hands packed values on."""
        self.lines = []
        if _moves(statement):
            return []
        if isinstance(statement, (ast.Assign, ast.AugAssign)) and self._assigned(statement):
            return self.lines
        edits = [edit for node in children(statement) if not isinstance(node, ast.stmt) for edit in self.edits_in(node)]
        if edits and hasattr(statement, "body"):
            raise Unsupported
        return [*self.lines, Edited(statement, *edits)] if edits else []

    def _assigned(self, statement: ast.Assign | ast.AugAssign) -> bool:
        target, *others = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        into_complex = isinstance(target, ast.Subscript) and is_complex(self.code, target.value)
        is_split = isinstance(target, ast.Name) and self._is_split_at(target)
        if isinstance(statement, ast.AugAssign):
            if not (
                into_complex or is_split or is_complex(self.code, target) or is_complex(self.code, statement.value)
            ):
                return False
        elif not (into_complex or is_split):
            if not self.is_native and is_complex(self.code, statement.value) and not isinstance(target, ast.Name):
                raise Unsupported  # A tuple would outlive the export.
            return False
        if others:
            raise Unsupported
        if isinstance(target, ast.Name) and is_split:
            places = self._names_of(target.id)
        elif isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name) and self._is_split(target.value):
            places = self.on_each_part(target, target.value)
        else:
            raise Unsupported
        known = len(self.lines)
        if isinstance(statement, ast.AugAssign):
            value = self.operation(target, type(statement.op), statement.value)
        else:
            value = self.pair(statement.value)
        self._store(statement, places, value, self.lines[known:])
        return True

    def _store(self, statement: ast.Assign | ast.AugAssign, places: Pair, value: Pair, added: list[Hole]) -> None:
        last = added[-1] if added else None
        if isinstance(last, Template) and last.text == f"{value.real}, {value.imag} = {{both}}":
            self._taken -= {str(value.real), str(value.imag)}
            self.lines[-1] = Template("{places} = {both}", places=list(filter(None, places)), both=last.holes["both"])
            return
        parts = self.full(value)
        is_reread = isinstance(statement, ast.AugAssign) or names_in(*statement.targets) & names_in(statement.value)
        if is_reread or not isinstance(statement.value, ast.BinOp):
            self.lines.append(Template("{places} = {parts}", places=list(filter(None, places)), parts=list(parts)))
        else:
            self.lines += [Template("{a} = {b}", a=a or "", b=b) for a, b in zip(places, parts, strict=True)]

    def _names_of(self, name: str) -> Pair:
        if name not in self._names:
            self._names[name] = Pair(self.new_name(f"{name.rstrip('_')}_re"), self.new_name(f"{name.rstrip('_')}_im"))
        return self._names[name]

    def _is_split(self, read: ast.Name) -> bool:
        return any(
            isinstance(made.node, ast.Name) and self._is_split_at(made.node) for made in self.code.definitions(read)
        )

    def _is_split_at(self, target: ast.Name) -> bool:
        """Whether this binding, and each that shares a use with it, is computed and used in rewritten statements."""
        web = [target]
        for bound in web:
            statement = self.code.statement(bound)
            if statement not in self.statements or self.code.parent(bound) is not statement:
                return False
            if isinstance(statement, ast.AugAssign):
                uses = [bound, *self.code.uses(bound)]
            elif isinstance(statement, ast.Assign) and self._is_computed(statement.value):
                uses = self.code.uses(bound)
            else:
                return False
            for use in filter(self._counts, uses):
                made = [
                    each for each in self.code.definitions(use) if each.kind == "parameter" or self._counts(each.node)
                ]
                if self.code.statement(use) not in self.statements or any(each.kind == "parameter" for each in made):
                    return False
                web += [each.node for each in made if isinstance(each.node, ast.Name) and each.node not in web]
        return True

    def _counts(self, node: ast.AST) -> bool:
        return self.code.may_run(node) or self.code.statement(node) in self.statements

    def _is_computed(self, node: ast.expr) -> bool:
        return is_complex(self.code, node) and not self._is_packed(node, follow=False)

    def _is_packed(self, node: ast.expr, follow: bool = True) -> bool:
        """Whether a complex expression is taken as it stands: a name that is not split, or the result of other code."""
        if isinstance(node, ast.Name):
            return not (follow and self._is_split(node)) and (self.is_native or not is_stored_table(self.code, node))
        if isinstance(node, ast.Call):
            return torch_name(self.code, node) is None
        if isinstance(node, ast.Subscript):
            return not is_complex(self.code, node.value)
        return self.is_native and isinstance(node, ast.Attribute)

    def pair(self, node: ast.expr) -> Pair:
        code = self.code
        if isinstance(node, ast.Name) and self._is_split(node):
            return self._names_of(node.id)
        if not (is_complex(code, node) or (is_store(node) and isinstance(node, ast.Subscript))):
            return Pair(self.real(node), None)
        if not always_evaluated(code, node) and not isinstance(node, ast.Name):
            raise Unsupported
        stem = f"{last_name(node)}_" if dotted(node) else ""
        if self._is_packed(node):
            if self.is_native:
                return self.unpacked(Template("{torch}.view_as_real({z}).unbind(-1)", z=self._packed(node)), stem)
            self.hands_over_tuples = True
            if isinstance(node, ast.Name):
                return Pair(f"{node.id}[0]", f"{node.id}[1]")
            return self.unpacked(self._packed(node))
        if dotted(node) and is_stored_table(code, node):
            return self.unpacked(Template("{f}({z})", f=Helper("fourier", "_constant_pair"), z=node), stem)
        name = torch_name(code, node)
        if not isinstance(node, ast.Call) or name not in (*TRANSFORMS, *SHIFTS, "stft"):
            return self.computed(node)
        if name in SHIFTS:
            return each(self.pair(self._operand(node)), lambda part: _spectra.shifted(node, name, part))
        if self.is_native:
            return self.unpacked(Template("{torch}.view_as_real({z}).unbind(-1)", z=self._native(node)))
        if name == "stft":
            signal = self._operand(node)
            call = substituted(node, {signal: self.real(signal), _spectra.short_time_result(code, node): "False"})
            return self.unpacked(Template("{call}.unbind(-1)", call=call))
        return self.unpacked(self._by_matrices(node, name))

    def _by_matrices(self, call: ast.Call, name: str) -> Hole:
        self.uses_matrices = True
        operand = self.pair(self._operand(call))
        return _spectra.by_matrices(call, name, operand if operand.real is not None else Pair(*self.full(operand)))

    def _native(self, call: ast.Call) -> Hole:
        return substituted(call, {(operand := self._operand(call)): self._packed(operand)})

    def _operand(self, call: ast.Call) -> ast.expr:
        if operand := self.code.operand(call) or _spectra.first_operand(call):
            return operand
        raise Unsupported

    def _packed(self, node: ast.expr) -> Hole:
        if not is_complex(self.code, node):
            return self.real(node)
        if not self._is_packed(node):
            self.hands_over_tuples |= not self.is_native
            text = "{torch}.complex({parts})" if self.is_native else "({parts})"
            return Template(text, parts=list(self.full(self.pair(node))))
        edits = self._inner_edits(node)
        return Edited(node, *edits) if edits else node

    def real(self, node: ast.expr) -> Hole:
        if is_complex(self.code, node):
            raise Unsupported
        edits = self.edits_in(node)
        return Edited(node, *edits) if edits else node

    def edits_in(self, node: ast.AST) -> list[Replace]:
        if not isinstance(node, ast.expr) or not any(handles_complex(self.code, inner) for inner in walk(node)):
            return (
                [edit for child in children(node) for edit in self.edits_in(child)]
                if isinstance(node, (ast.keyword, ast.withitem, ast.comprehension))
                else []
            )
        if is_complex(self.code, node):
            if not (self.is_native or self.code.watched):
                raise Unsupported  # Only a run tells where the value goes.
            return self._inner_edits(node) if self._is_packed(node) else [Replace(node, "{z}", z=self._packed(node))]
        if (new := self._made_real(node)) is not None:
            return [Replace(node, "{new}", new=new)]
        return self._inner_edits(node)

    def _inner_edits(self, node: ast.expr) -> list[Replace]:
        """The edits inside an expression that is no complex operation itself, and only hands complex values on."""
        takes_complex = isinstance(node, ast.Call) and any(
            is_complex(self.code, each) for each in given_to(self.code, node)
        )
        if not self.is_native and isinstance(node, ast.Call) and (takes_complex or is_complex(self.code, node)):
            # Another file of the project gets a fix of its own, with the same tuples. A library does not.
            is_library = self.code.qualified(node.func) and not self.code.callees(node)
            if is_library or torch_name(self.code, node):
                raise Unsupported
        if not self.is_native and isinstance(node, ast.Attribute) and is_complex(self.code, node.value):
            raise Unsupported
        return [edit for child in children(node) for edit in self.edits_in(child)]

    def _made_real(self, node: ast.expr) -> Hole | None:
        """An operation that takes a complex tensor and gives something else."""
        code = self.code
        if isinstance(node, ast.Attribute) and is_complex(code, node.value):
            if node.attr not in ("real", "imag", *_METADATA):
                return None
            part = self.full(self.pair(node.value))[1 if node.attr == "imag" else 0]
            return Template("{part}." + node.attr, part=part) if node.attr in _METADATA else part
        name = torch_name(code, node) or (
            "abs" if code.qualified(getattr(node, "func", node)) == "builtins.abs" else None
        )
        if not isinstance(node, ast.Call) or name is None:
            return None
        if name == "istft":
            self.uses_matrices |= not self.is_native
            spectrum = self._operand(node)
            uses_own_transform = self.is_native and not _spectra.is_faster_by_matrices(code, node)
            parts = self._packed(spectrum) if uses_own_transform else Pair(*self.full(self.pair(spectrum)))
            return _spectra.overlap_added(self, node, parts)
        if name in SHIFTS:
            return _spectra.shifted(node, name, self.real(self._operand(node)))
        if name in TRANSFORMS:
            return self._native(node) if self.is_native else Template("{both}[0]", both=self._by_matrices(node, name))
        given = given_to(code, node)
        if not (given and is_complex(code, given[0])):
            return None
        if name in ("real", "imag"):
            return self.full(self.pair(given[0]))[1 if name == "imag" else 0]
        if name == "view_as_real":
            parts = self.pair(given[0])
            is_long = isinstance(given[0], ast.BinOp)
            both = [
                self.named(part, stem) if is_long else part
                for part, stem in zip(self.full(parts), ("re", "im"), strict=True)
            ]
            return Template("{torch}.stack([{parts}], -1)", parts=both)
        return self.magnitude(given[0]) if name == "abs" else self.phase(given[0]) if name == "angle" else None
