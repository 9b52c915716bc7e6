"""Which of a function's callers are worth reading. Asking parses nothing, and each answer is worked out once."""

from __future__ import annotations

import re
from functools import cached_property
from itertools import islice
from pathlib import Path

from exportable.index.names import Names, Symbol
from exportable.index.reach import Reach

_MAX_CALLERS = 6
_WORD = re.compile(r"\w+")


class Callers:
    def __init__(self, names: Names, reach: Reach) -> None:
        self._names = names
        self._all = reach.callers
        self._nearest: dict[tuple[Symbol, bool], list[Symbol]] = {}
        self._classes_named: dict[Path, set[str]] = {}
        self._under_handler: dict[Symbol, bool] = {}

    def nearest(self, function: Symbol, catching: bool = False) -> list[Symbol]:
        """A few, those of its own file first. With `catching`, only those that have a handler or are below one."""
        if (key := (function, catching)) not in self._nearest:
            callers = self._informed(function)
            wanted = (each for each in callers if not catching or self._handles(each) or self._is_under_handler(each))
            self._nearest[key] = list(islice(wanted, _MAX_CALLERS))
        return self._nearest[key]

    def _informed(self, function: Symbol) -> list[Symbol]:
        """A method is reached by its name alone. A file that never names its class, or a subclass, tells little."""
        home = str(function.path)
        callers = set(self._all.get(function, ()))
        if owner := self._names.owner(function):
            family = {cls.name.rpartition(".")[2] for cls in (owner, *self._names.subclasses.get(owner, ()))}
            callers = {each for each in callers if not family.isdisjoint(self._classes_named_in(each.path))}
        return sorted(callers, key=lambda each: (str(each.path) != home, str(each.path), each.name))

    @cached_property
    def _class_names(self) -> set[str]:
        return {name.rpartition(".")[2] for summary in self._names.summaries.values() for name in summary["classes"]}

    def _classes_named_in(self, path: Path) -> set[str]:
        if (named := self._classes_named.get(path)) is None:
            summary = self._names.summaries[path]
            texts = [*summary["imports"].values(), *summary["inner_imports"].values(), *summary["aliases"].values()]
            texts += [
                *summary["classes"],
                *(uses["calls"] + " " + uses["reads"] for uses in summary["functions"].values()),
            ]
            named = self._classes_named[path] = self._class_names.intersection(_WORD.findall(" ".join(texts)))
        return named

    def _handles(self, function: Symbol) -> bool:
        return function.name in self._names.summaries[function.path]["handlers"]

    def _is_under_handler(self, function: Symbol) -> bool:
        """Whether some chain of callers passes a function that has a handler."""
        known = self._under_handler
        if function not in known:
            chain, met = [function], {function}
            for each in chain:
                for caller in self._all.get(each, ()):
                    if (above := known.get(caller)) or self._handles(caller):
                        known[function] = True
                        return True
                    if above is None and caller not in met:
                        met.add(caller)
                        chain.append(caller)
            known.update(dict.fromkeys(chain, False))
        return known[function]
