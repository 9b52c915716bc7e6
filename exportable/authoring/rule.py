"""What a rule is made of. docs/adding-a-rule.md shows one."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from exportable.config.targets import is_among
from exportable.facts.code import Code
from exportable.finding import EXPORTERS, Fix, Harm
from exportable.syntax.edits import Edit, during_export

TORCHSCRIPT, DYNAMO = ("torchscript",), ("dynamo",)
_ONNX_FAMILIES = ("compiled", "operands", "operators", "tensorrt", "writes")


@dataclass(frozen=True)
class Report:
    """A fault at a node. The other fields are those of `Finding`; a hint stops being one if a run blames it."""

    node: ast.expr | ast.stmt
    message: str
    fix: Fix | None = None
    advice: str | None = None
    hint: bool = False
    fallbacks: Sequence[Fix] = ()
    harm: Harm | None = None
    exporters: tuple[str, ...] | None = None
    needs_run: bool = False
    """The source cannot show that this is a fault, so it is a hint unless the model was watched."""
    last_resort: bool = False


Reports = Iterator[Report]


def safe(title: str, *edits: Edit) -> Fix:
    """A fix that the source proves. Its edits act only during export, except those wrapped in `always`."""
    return graded(title, (), *edits)


def assumed(title: str, assumes: str, *edits: Edit) -> Fix:
    """Like `safe`, for a fix whose graph rests on an assumption, worded to follow "assumes that"."""
    return graded(title, [assumes], *edits)


def graded(title: str, assumptions: Sequence[str], *edits: Edit) -> Fix:
    """A fix that is safe if there are no assumptions."""
    guarded = tuple(edit if edit.guard or edit.is_identity else during_export(edit) for edit in edits)
    return Fix(title, ", and ".join(dict.fromkeys(assumptions)) or None, guarded)


Inspector = Callable[[Any, Code], Iterable[Report]]
_Inspector = TypeVar("_Inspector", bound=Inspector)


class Trigger(NamedTuple):
    rule: Rule
    inspect: Inspector
    keys: tuple[type | str, ...]
    """Node types, or the last names of callees."""
    anywhere: tuple[str, ...]
    watched: bool
    precedence: int | None
    mentions: tuple[str, ...] = ()

    @property
    def sees_expressions(self) -> bool:
        return not all(isinstance(key, type) and issubclass(key, ast.stmt) for key in self.keys)


class Rule:
    """Declared as `rule` in a module of `exportable_rules`, whose page is the Markdown file of the same stem."""

    def __init__(
        self, name: str, harm: Harm, exporters: tuple[str, ...] = EXPORTERS, targets: tuple[str, ...] = ()
    ) -> None:
        self.name = name
        self.harm = harm
        self.exporters = exporters
        self.targets = targets
        """Such as `tensorrt-8`, the whole series, or `tensorrt-10.0 to 10.2`. Empty for all."""
        self.triggers: list[Trigger] = []
        self.page_path = Path(sys._getframe(1).f_code.co_filename).with_suffix(".md")
        self.family = self.page_path.parent.name
        self.is_about_onnx = self.family in _ONNX_FAMILIES
        """Its fault lies in the translation to ONNX, and seldom in `torch.export` itself."""

    def is_for(self, target: str) -> bool:
        return not self.targets or any(is_among(target, scope) for scope in self.targets)

    def on(
        self,
        *types: type[ast.AST],
        anywhere: Sequence[str] = (),
        watched: bool = False,
        precedence: int | None = None,
        mentions: Sequence[str] = (),
    ) -> Callable[[_Inspector], _Inspector]:
        """Inspect each node of these types that an export runs.

        With `anywhere`, inspect every such node of each file that holds one of those words: constructors, imports
        and code that no model reaches too. Expressions are shown only in the functions that hold one of the words.
        With `watched`, inspect nothing unless there was a run.
        With `mentions`, inspect without a run only the files that hold one of those words. This saves time.
        With `precedence`, compete for the node: once one rule reports it, those with a lower number are not asked.
        That holds even where the winner is not selected, so ignoring a rule never wakes a more general one.
        """
        return self._register(types, tuple(anywhere), watched, precedence, tuple(mentions))

    def on_call(self, *names: str, anywhere: bool = False) -> Callable[[_Inspector], _Inspector]:
        """Inspect each call of a function or method with one of these last names, whatever it was imported as."""
        return self._register(names, names if anywhere else (), False, None, ())

    def _register(
        self,
        keys: tuple[type | str, ...],
        anywhere: tuple[str, ...],
        watched: bool,
        precedence: int | None,
        mentions: tuple[str, ...],
    ) -> Callable[[_Inspector], _Inspector]:
        def register(inspect: _Inspector) -> _Inspector:
            self.triggers.append(Trigger(self, inspect, keys, anywhere, watched, precedence, mentions))
            return inspect

        return register

    @cached_property
    def page(self) -> str:
        return self.page_path.read_text(encoding="utf-8")

    @property
    def summary(self) -> str:
        """The page's first paragraph."""
        return " ".join(self.page.split("\n\n")[1].split())
