"""Which of a function's callers are worth reading. Asking parses nothing, and each answer is worked out once."""

import re
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from exportable.index.names import Names, Symbol
from exportable.index.reach import Reach

_MAX_CALLERS = 6
_WORD = re.compile(r"\w+")


def _last_part(name: str) -> str:
    return name.rpartition(".")[2].lstrip("*")


class Callers:
    def __init__(self, names: Names, reach: Reach) -> None:
        self._names = names
        self._all = reach.callers
        self._samples: dict[Symbol, list[Symbol]] = {}
        self._catching: dict[Symbol, list[Symbol]] = {}
        self._around: dict[Symbol, list[Symbol]] = {}
        self._classes_named: dict[Path, set[str]] = {}
        self._under_handler: dict[Symbol, bool] = {}

    def sample(self, function: Symbol) -> list[Symbol]:
        """A few callers that show what a function is passed, those of its own file first."""
        if function not in self._samples:
            self._samples[function] = self._nearest_first(function)[0][:_MAX_CALLERS]
        return self._samples[function]

    def that_may_catch(self, function: Symbol) -> list[Symbol]:
        """The callers that may catch a function's exception: each that has a handler, and a few that run under one."""
        if function not in self._catching:
            callers = list(chain(*self._nearest_first(function)))
            below = (each for each in callers if not self._handles(each) and self._is_under_handler(each))
            self._catching[function] = [*filter(self._handles, callers), *islice(below, _MAX_CALLERS)]
        return self._catching[function]

    def users(self, definition: Symbol) -> list[Symbol]:
        """The functions that name a class or one of its subclasses, and so may build it; or that name a function."""
        family = (definition, *self._names.subclasses.get(definition, ()))
        return list(dict.fromkeys(user for each in family for user in self._naming.get(_last_part(each.name), ())))

    def naming(self, definition: Symbol) -> list[Symbol]:
        """The top-level functions and classes that may name a definition, in the order of their files."""
        naming = [*self._naming.get(_last_part(definition.name), ()), *self._names.subclasses.get(definition, ())]
        return sorted({Symbol(each.path, each.name.partition(".")[0]) for each in naming})

    def calls(self, user: Symbol, definition: Symbol) -> bool:
        """Whether a top-level function, or a method of a top-level class, calls a definition by its own name."""
        name = _last_part(definition.name)
        functions = self._names.summaries[user.path]["functions"]
        return self._names.resolve(user.path, name) == definition and any(
            name in functions[each.name]["calls"].split()
            for each in self._naming.get(name, ())
            if each.name.partition(".")[0] == user.name and each.path == user.path
        )

    def catching_around(self, cls: Symbol) -> list[Symbol]:
        """The functions with a handler that may run a module: those of its file, and of all that may hold it."""
        if self.reached_handlers and cls not in self._around:
            self._around[cls] = self._handlers_around(cls)
        return self._around.get(cls, [])

    def _handlers_around(self, cls: Symbol) -> list[Symbol]:
        holders, met = [cls], {cls}
        for holder in holders:
            for user in self.users(holder):
                owner = self._names.owner(user)
                family = [base for base in self._names.lineage(owner) if isinstance(base, Symbol)] if owner else [user]
                # A base may run what its subclass builds, but holds nothing by that.
                holders += family[:1] if family[0] not in met else []
                met.update(family)
        paths = {each.path for each in met}
        return [function for function in self.reached_handlers if function.path in paths]

    @cached_property
    def reached_handlers(self) -> list[Symbol]:
        summaries = self._names.summaries.items()
        handlers = (Symbol(path, name) for path, summary in summaries for name in summary["handlers"])
        return [function for function in dict.fromkeys(handlers) if function in self._all]

    @cached_property
    def _naming(self) -> dict[str, list[Symbol]]:
        """The functions that use a name, by the last part of a name, as it was before any `import ... as`."""
        found: dict[str, list[Symbol]] = {}
        for path, summary in self._names.summaries.items():
            renamed = summary["imports"] | summary["aliases"]
            for function, uses in summary["functions"].items():
                for name in f"{uses['calls']} {uses['reads']}".split():
                    if not name.startswith((".", "self.", "super.")):
                        found.setdefault(_last_part(renamed.get(name, name)), []).append(Symbol(path, function))
        return found

    def _nearest_first(self, function: Symbol) -> tuple[list[Symbol], list[Symbol]]:
        """Likely callers, and the rest. A method is reached by its name alone, even from files that never name its
        class or a subclass.
        """
        home = str(function.path)
        callers = set(self._all.get(function, ()))
        ordered = sorted(callers, key=lambda each: (str(each.path) != home, str(each.path), each.name))
        if (owner := self._names.owner(function)) is None:
            return ordered, []
        family = {cls.name.rpartition(".")[2] for cls in (owner, *self._names.subclasses.get(owner, ()))}
        unlikely = dict.fromkeys(each for each in ordered if family.isdisjoint(self._classes_named_in(each.path)))
        return [each for each in ordered if each not in unlikely], list(unlikely)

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
            queue, met = [function], {function}
            for each in queue:
                for caller in self._all.get(each, ()):
                    if (above := known.get(caller)) or self._handles(caller):
                        known[function] = True
                        return True
                    if above is None and caller not in met:
                        met.add(caller)
                        queue.append(caller)
            known.update(dict.fromkeys(queue, False))
        return known[function]
