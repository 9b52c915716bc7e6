"""What a dotted name means, through the imports, aliases and classes of the whole project."""

import builtins
import re
import sys
from collections.abc import Mapping
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from exportable.index.summary import Summary
from exportable.syntax.cells import is_notebook

_LIBRARIES = sys.stdlib_module_names | {"torch", "torchvision", "numpy", "einops", "mmcv", "scipy"}
_SHADOW_BUILTINS = {"numpy", "torch", "pylab"}
_PLAIN_BASE = re.compile(r"(abc|typing|builtins|paddle|mindspore|mxnet|chainer|jittor|megengine|oneflow)\.")
_MAX_HOPS = 16


class Symbol(NamedTuple):
    """A function, class or variable of the project, or with an empty name a module."""

    path: Path
    name: str


Meaning = Symbol | str | None
"""A string is a name from outside the project, such as `torch.nn.functional.pad`."""


class Names:
    def __init__(self, summaries: Mapping[Path, Summary]) -> None:
        self.summaries = summaries
        self._meanings: dict[tuple[Path, str, bool], Meaning] = {}
        self._imports: dict[tuple[Path, str, bool, int], Meaning] = {}
        self._lineages: dict[Symbol, list[Symbol | str]] = {}
        self._overrides: dict[tuple[Symbol, str], list[Symbol]] = {}
        self._storers: dict[Symbol, dict[str, list[Symbol]]] = {}
        self._modules: dict[tuple[str, ...], Path] = {}
        self._by_last_part: dict[str, list[tuple[str, ...]]] = {}
        for path in filterfalse(is_notebook, summaries):  # a notebook cannot be imported
            parts = path.parts[:-1] if path.name == "__init__.py" else (*path.parts[:-1], path.stem)
            self._modules[parts] = path
        # A folder with no __init__.py is a package too.
        self._packages = {parts[:length] for parts in self._modules for length in range(1, len(parts) + 1)}
        for parts in sorted(self._packages):
            self._by_last_part.setdefault(parts[-1], []).append(parts)

    def resolve(self, path: Path, name: str, loosely: bool = False) -> Meaning:
        """A module-level name of a file. `loosely` also sees through `partial` and imports inside functions."""
        key = path, name, loosely
        if (meaning := self._meanings.get(key)) is None and key not in self._meanings:
            meaning = self._meanings[key] = self._in_module(path, name, loosely, 0) or self._unbound(path, name)
        return meaning

    def imported(self, path: Path, name: str, loosely: bool = False, hops: int = 0) -> Meaning:
        """What an import of `name` in a file gives."""
        key = path, name, loosely, hops
        if key not in self._imports:
            self._imports[key] = self._imported(path, name, loosely, hops)
        return self._imports[key]

    def _imported(self, path: Path, name: str, loosely: bool, hops: int) -> Meaning:
        relative = name.lstrip(".")
        parts = relative.split(".") if relative else []
        if dots := len(name) - len(relative):
            places = [path.parts[:-dots]]
        elif parts[0] in _LIBRARIES:
            return name
        else:
            places = self._search_path(path, parts[0])
        for place in places:
            depth = 0
            while depth < len(parts) and (*place, *parts[: depth + 1]) in self._packages:
                depth += 1
            # A package's own name for a function hides its submodule of that name.
            for length in (depth - 1, depth) if depth == len(parts) > 0 else (depth,):
                module = self._modules.get((*place, *parts[:length]))
                if module is None or (length == 0 and not dots) or (length < depth and module == path):
                    continue
                if length == len(parts):
                    return Symbol(module, "")
                found = self._in_module(module, ".".join(parts[length:]), loosely, hops + 1)
                if found and (length == depth or (isinstance(found, Symbol) and found.name)):
                    return found
        return name

    def _search_path(self, path: Path, top: str) -> list[tuple[str, ...]]:
        """The folders that may be on `sys.path` for this import, nearest first: scripts add any."""
        own = path.parts

        def nearness(folder: tuple[str, ...]) -> tuple[bool, int, int]:
            shared = next((i for i, (a, b) in enumerate(zip(folder, own, strict=False)) if a != b), len(folder))
            return folder in self._modules, -shared, len(folder)

        folders = [parts[:-1] for parts in self._by_last_part.get(top, ()) if self._modules.get(parts) != path]
        folders += [own[:-2]] if own[-2:] == (top, "__init__.py") else []
        return sorted((f for f in folders if f not in self._modules or own[: len(f)] == f), key=nearness)

    def _in_module(self, path: Path, name: str, loosely: bool, hops: int) -> Meaning:
        if hops > _MAX_HOPS:
            return None
        summary = self.summaries[path]
        head, dot, rest = name.partition(".")
        if head in summary["functions"] or head in summary["classes"] or head in summary["variables"]:
            return Symbol(path, name)
        if alias := summary["aliases"].get(head):
            if alias.startswith("*") and not loosely:
                return Symbol(path, name)
            return self._in_module(path, alias.lstrip("*") + dot + rest, loosely, hops + 1) or Symbol(path, name)
        if meaning := summary["imports"].get(head) or (loosely and summary["inner_imports"].get(head)):
            return self.imported(path, meaning + dot + rest, loosely, hops + 1)
        for star in reversed(summary["stars"]):
            # Star imports fan out, so they get fewer hops.
            module = self.imported(path, star, hops=hops + 4)
            if isinstance(module, Symbol) and (found := self._in_module(module.path, name, loosely, hops + 4)):
                return found
        return None

    def _unbound(self, path: Path, name: str) -> str | None:
        outside = [star for star in self.summaries[path]["stars"] if isinstance(self.imported(path, star), str)]
        if hasattr(builtins, name.partition(".")[0]):
            return None if _SHADOW_BUILTINS.intersection(outside) else f"builtins.{name}"
        return f"{outside[0]}.{name}" if len(outside) == 1 else None

    def is_function(self, symbol: Symbol) -> bool:
        return symbol.name in self.summaries[symbol.path]["functions"]

    def is_memoised(self, function: Symbol) -> bool:
        return function.name in self.summaries[function.path]["memoised"]

    @cached_property
    def memoised_names(self) -> frozenset[str]:
        """What a memoised function may be called by: its own last name, or one that an import or an alias gives it."""
        own = {name.rpartition(".")[2] for summary in self.summaries.values() for name in summary["memoised"]}
        tables = (summary[kind] for summary in self.summaries.values() for kind in ("imports", "aliases"))
        given = {name for table in tables for name, meaning in table.items() if meaning.rpartition(".")[2] in own}
        return frozenset(own | given)

    def is_class(self, symbol: Symbol) -> bool:
        return symbol.name in self.summaries[symbol.path]["classes"]

    def is_module(self, cls: Symbol) -> bool:
        """Whether a class may be an `nn.Module`.

        A `forward` alone does not make one, where every base is known: a pipeline or a trainer has one too.
        """
        foreign = [base for base in self.lineage(cls) if isinstance(base, str) and not _PLAIN_BASE.match(base)]
        return any(base.startswith("torch.nn.") for base in foreign) or bool(foreign and self.method(cls, "forward"))

    def owner(self, function: Symbol) -> Symbol | None:
        """The class of a method."""
        path, name = function.path, function.name.rpartition(".")[0]
        return Symbol(path, name) if name and name in self.summaries[path]["classes"] else None

    def lineage(self, cls: Symbol) -> list[Symbol | str]:
        """A class and its bases, nearest first. A base from outside the project is a string."""
        if (found := self._lineages.get(cls)) is None:
            found = self._lineages[cls] = [cls]
            for name in self.summaries[cls.path]["classes"][cls.name]:
                base = self.resolve(cls.path, name)
                if base == cls and (shadowed := self.summaries[cls.path]["imports"].get(name)):
                    base = self.imported(cls.path, shadowed)
                if isinstance(base, Symbol) and self.is_class(base):
                    found += [ancestor for ancestor in self.lineage(base) if ancestor not in found]
                else:
                    found.append(base if isinstance(base, str) else name)
        return found

    @cached_property
    def subclasses(self) -> Mapping[Symbol, list[Symbol]]:
        found: dict[Symbol, list[Symbol]] = {}
        for path, summary in self.summaries.items():
            for name in summary["classes"]:
                for base in self.lineage(Symbol(path, name))[1:]:
                    if isinstance(base, Symbol):
                        found.setdefault(base, []).append(Symbol(path, name))
        return found

    def family(self, cls: Symbol) -> list[Symbol]:
        """The classes whose methods may run with the same `self`: the class, its bases and its subclasses."""
        return [base for base in self.lineage(cls) if isinstance(base, Symbol)] + self.subclasses.get(cls, [])

    def storers(self, cls: Symbol, attribute: str) -> list[Symbol]:
        """The classes of a family that assign or register an attribute."""
        if (by_name := self._storers.get(cls)) is None:
            by_name = self._storers[cls] = {}
            for each in dict.fromkeys(self.family(cls)):
                for name in set(self.summaries[each.path]["attributes"].get(each.name, "").split()):
                    by_name.setdefault(name, []).append(each)
        return by_name.get(attribute, [])

    def method(self, cls: Symbol, name: str, inherited: bool = False) -> Symbol | None:
        """The method that a class has, its own or a base's. With `inherited`, the one that `super()` gives."""
        lineage = self.lineage(cls)
        for base in lineage[1:] if inherited else lineage:
            if isinstance(base, Symbol) and f"{base.name}.{name}" in self.summaries[base.path]["functions"]:
                return Symbol(base.path, f"{base.name}.{name}")
        return None

    def overrides(self, cls: Symbol, name: str) -> list[Symbol]:
        """Every method that `self.name` may mean in a class."""
        if (cls, name) not in self._overrides:
            found = (self.method(member, name) for member in (cls, *self.subclasses.get(cls, ())))
            self._overrides[cls, name] = list(dict.fromkeys(filter(None, found)))
        return list(self._overrides[cls, name])

    @cached_property
    def stored_from_outside(self) -> frozenset[str]:
        """Attributes that some code replaces on an object that is not its own, as in `model.head = ...`."""
        return frozenset(name for summary in self.summaries.values() for name in summary["stores"])
