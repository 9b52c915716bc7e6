"""Finds the rules: each module of `exportable_rules` that has a page."""

from __future__ import annotations

import importlib
from collections.abc import Collection, Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import exportable_rules
from exportable.config.loading import one_of
from exportable.config.settings import Settings

if TYPE_CHECKING:
    from exportable.authoring.rule import Rule

RULES_FOLDER = Path(exportable_rules.__file__).parent
HELPERS_FOLDER = RULES_FOLDER / "helpers"


@cache
def rules() -> Mapping[str, Rule]:
    pages = [page for page in RULES_FOLDER.glob("*/*.md") if page.with_suffix(".py").exists()]
    found: list[Rule] = [importlib.import_module(f"exportable_rules.{p.parent.name}.{p.stem}").rule for p in pages]
    return {rule.name: rule for rule in sorted(found, key=lambda rule: rule.name)}


def selectors(names: Iterable[str]) -> tuple[str, ...]:
    """`names`, once each is known to be a rule, a family or "ALL"."""
    return tuple(one_of(name, {"ALL", *rules(), *(rule.family for rule in rules().values())}, "rule") for name in names)


def selected(settings: Settings, path: Path) -> tuple[Rule, ...]:
    """The rules for one file. As in ruff the more exact name wins, and `ignore` wins a tie."""
    return _selected(
        tuple(rules().values()), settings.select, settings.ignore, settings.ignored_in(path), settings.target
    )


@lru_cache(maxsize=16)
def _selected(
    known: tuple[Rule, ...], select: tuple[str, ...], ignore: tuple[str, ...], silenced: frozenset[str], target: str
) -> tuple[Rule, ...]:
    wanted = (rule for rule in known if _exactness(rule, select) > _exactness(rule, ignore))
    return tuple(rule for rule in wanted if not _exactness(rule, silenced) and rule.is_for(target))


def _exactness(rule: Rule, names: Collection[str]) -> int:
    """How exactly some names select a rule: 3 by its own name, 2 by its family, 1 by `ALL`, and 0 not at all."""
    if rule.name in names:
        return 3
    if rule.family in names:
        return 2
    return 1 if "ALL" in names else 0
