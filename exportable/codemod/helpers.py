"""Gives a file the helpers that its fixes call. They go into the file itself, so that it loads wherever it did."""

import ast
import re
import textwrap
from dataclasses import replace
from pathlib import Path

from exportable.codemod import library
from exportable.codemod.guards import GuardKind, own_guard
from exportable.codemod.imports import Imports, numbered
from exportable.codemod.layout import Layout
from exportable.codemod.library import Part
from exportable.codemod.specialising import Calls, shared_constants, specialised, with_short_returns
from exportable.facts.code import Code
from exportable.facts.scripting import may_script
from exportable.index.names import Symbol
from exportable.syntax.cells import CELL_START
from exportable.syntax.edits import GUARD, Helper
from exportable.syntax.guard import serves_any_export
from exportable.syntax.helpers import HELPER_MARK, is_helper
from exportable.syntax.nodes import Function, parameters
from exportable.syntax.source import Splice

_DOCSTRING = re.compile(r'(?<=[\r\n])([ \t]*)"""([\s\S]*?)"""')


class Helpers:
    """While the edits are written, `spell` hands out names. `settled` then sees all the calls, and makes the copies."""

    def __init__(
        self, code: Code, layout: Layout, imports: Imports, anchor: ast.stmt, folder: Path, guard: GuardKind
    ) -> None:
        self._folder = folder
        self._code = code
        self._layout = layout
        self._imports = imports
        self._guard = guard
        self._line = layout.above_comments(anchor)
        self._taken = set(re.findall(r"\w+", code.source.text))
        self._names: dict[Helper, str] = {}
        self._compiled: set[Helper] = set()
        """The helpers that TorchScript may be asked to compile."""
        self._copies: list[str] = []
        self._widening: list[Splice] = []
        """Puts the guard that serves any export in the place of a shorter one from an earlier fix."""

    def guard_at(self, place: ast.AST) -> str:
        """The name of the function by which the code at a place tests for export."""
        if self._guard is GuardKind.INLINE and not may_script(self._code, place) and not self._find_guard():
            return self._imports.spell("torch.onnx.is_in_onnx_export", place)
        return self._guard_function()

    def spell(self, helper: Helper, is_compiled: bool) -> str:
        """A name for a helper that the file does not use yet. `is_compiled`: TorchScript may reach this call."""
        if is_compiled:
            self._compiled.add(helper)
        if helper not in self._names:
            self._names[helper] = next(name for name in numbered(helper.name) if name not in self._taken)
        return self._names[helper]

    def settled(self, text: str) -> str:
        """The edited text of the file, with its calls fitted to the helpers that `splices` then adds."""
        called = {helper: name for helper, name in self._names.items() if helper != GUARD}
        copies: dict[Helper, Part] = {}
        order = self._callers_first(list(called))
        for helper in order:
            in_file = Calls(text if helper in called else "", called.get(helper, helper.name))
            in_copies = {
                caller: Calls(copy.text, helper.name) for caller, copy in copies.items() if helper in copy.needs
            }
            if any(caller in self._compiled and calls.reach_torchscript() for caller, calls in in_copies.items()):
                self._compiled.add(helper)
            if not (in_file.names or in_copies):
                continue
            if general := self._general_copy(helper):
                self._names[helper] = general
                continue
            part = self._part(helper)
            function = part.definition
            uses = [in_file, *in_copies.values()]
            is_called_back = any(helper in self._part(later).needs for later in order[order.index(helper) + 1 :])
            # A layer, or a function that is passed along, is called from places that cannot be seen here.
            is_passed = any(len(use.calls) < len(use.names) for use in uses)
            if not isinstance(function, ast.FunctionDef) or function.decorator_list or is_passed or is_called_back:
                self._compiled.add(helper)
                copies[helper] = part
                continue
            constants = shared_constants(function, uses)
            copies[helper] = replace(part, text=specialised(part.text, constants, helper in self._compiled))
            text = in_file.without(function, constants) if helper in called else text
            for caller, calls in in_copies.items():
                copies[caller] = replace(copies[caller], text=calls.without(function, constants))
        for helper in reversed(copies):
            self._add(helper, copies[helper])
        for helper, name in called.items():
            text = re.sub(rf"\b{name}\b", self._names[helper], text)
        return text

    def _part(self, helper: Helper) -> Part:
        return library.parts(self._folder, helper.module)[helper.name]

    def _callers_first(self, wanted: list[Helper]) -> list[Helper]:
        """These helpers and all that they call, but for the guard. Cycles aside, each comes before its callees."""
        callees_first: list[Helper] = []
        visited = {GUARD}

        def visit(helper: Helper) -> None:
            if helper not in visited:
                visited.add(helper)
                for needed in self._part(helper).needs:
                    visit(needed)
                callees_first.append(helper)

        for helper in wanted:
            visit(helper)
        return callees_first[::-1]

    def _earlier_copies(self, helper: Helper) -> list[Function | ast.ClassDef]:
        spelled = re.compile(rf"{helper.name}(_\d+)?")
        definitions = [each for each in self._code.module.body if isinstance(each, (ast.FunctionDef, ast.ClassDef))]
        return [each for each in definitions if spelled.fullmatch(each.name) and is_helper(each)]

    def _general_copy(self, helper: Helper) -> str | None:
        """The name of a copy by an earlier fix that was not fitted to its calls, and so serves any."""
        wanted = self._part(helper).definition
        for copy in self._earlier_copies(helper):
            if isinstance(copy, ast.ClassDef) or not isinstance(wanted, ast.FunctionDef):
                return copy.name
            has_every_parameter = list(parameters(copy.args)) == list(parameters(wanted.args))
            if has_every_parameter and (copy.returns is not None or helper not in self._compiled):
                return copy.name
        return None

    def _find_guard(self) -> bool:
        """Whether the file has a guard that serves: from an earlier fix, or the repository's own."""
        code, imports = self._code, self._code.names.summaries[self._code.path]["imports"]
        if GUARD not in self._names:
            guards = {copy.name: copy for copy in self._earlier_copies(GUARD)}
            shared = code.names.resolve(code.path, GUARD.name) if GUARD.name in imports else None
            if isinstance(shared, Symbol):
                guards |= {each.name: each for _, each in code.lookup(shared) if is_helper(each)}
            must_be_wide = self._guard is GuardKind.ANY_EXPORT
            serving = [name for name, guard in guards.items() if serves_any_export(guard) or not must_be_wide]
            if name := next(iter(serving), None) or own_guard(code, self._imports, self._guard):
                self._names[GUARD] = name
        return GUARD in self._names

    def _guard_function(self) -> str:
        if not self._find_guard():
            kind = GuardKind.SCRIPTABLE if self._guard is GuardKind.INLINE else self._guard
            shorter = next((each for each in self._earlier_copies(GUARD) if each.lineno < self._line), None)
            if shorter:
                self._names[GUARD] = shorter.name
            self._add(GUARD, self._part(Helper(kind.value, GUARD.name)))
            if shorter:
                self._widening = [Splice(*self._layout.span(shorter), self._copies.pop().rstrip())]
        return self._names[GUARD]

    def _add(self, helper: Helper, part: Part) -> None:
        """Write a copy in the file's terms, unless an earlier fix wrote the same."""
        code = self._code
        if helper != GUARD:
            part = replace(part, text=with_short_returns(part.text, self._layout.width))
        renamed = {each.name: self.spell(each, is_compiled=False) for each in (helper, *part.needs) if each != GUARD}
        if GUARD in (helper, *part.needs):
            renamed[GUARD.name] = self.spell(GUARD, is_compiled=True) if helper == GUARD else self._guard_function()
        renamed |= {local: self._imports.spell(meaning, None) for local, meaning in part.imports.items()}
        hidden = [name for name in part.builtins if code.names.resolve(code.path, name) != f"builtins.{name}"]
        renamed |= {name: self._imports.spell(f"builtins.{name}", None) for name in hidden}
        module = part.module(renamed)
        for copy in self._earlier_copies(helper):
            if _meaning(copy) == _meaning(ast.parse(module.code).body[0]):
                self._names[helper] = copy.name
                return
        self._copies.append(_DOCSTRING.sub(self._signed, self._layout.restyled(module, self._line), 1))

    def _signed(self, docstring: re.Match[str]) -> str:
        """A docstring with the mark by which later runs know the copy, in the file's own indentation and width."""
        indent, unbroken = docstring[1], HELPER_MARK.replace(" ", "\0")
        text = f'{indent}"""{" ".join(docstring[2].split())} {unbroken}"""'
        lines = textwrap.wrap(
            text,
            self._layout.width,
            subsequent_indent=indent,
            expand_tabs=False,
            replace_whitespace=False,
            break_on_hyphens=False,
        )
        return self._layout.newline(self._line).join(lines).replace(unbroken, HELPER_MARK)

    def splices(self) -> list[Splice]:
        """What adds the helpers to the file."""
        if not self._copies:
            return self._widening
        newline = self._layout.newline(self._line)
        above = self._code.source.lines[: self._line - 1]
        empty = next((i for i, line in enumerate(reversed(above)) if line.strip()), 2)
        empty = 2 if CELL_START in above[len(above) - empty :] else empty
        position = self._layout.line_start(self._line)
        text = newline * max(2 - empty, 0) + "".join(text + newline * 2 for text in self._copies)
        return [*self._widening, Splice(position, position, text)]


def _meaning(definition: ast.stmt) -> list[str]:
    """What a function takes and does, whatever its name, its docstring and its layout."""
    if not isinstance(definition, ast.FunctionDef):
        return [ast.dump(definition)]
    return [ast.dump(part) for part in (definition.args, *definition.body[1:])]
