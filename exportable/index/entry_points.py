"""The classes and functions that a project exports: those that the user names, or else that its export calls do."""

import re
from collections.abc import Iterable
from pathlib import Path

from exportable.errors import ExportableError
from exportable.index.export_calls import UNKNOWN
from exportable.index.names import Names, Symbol
from exportable.index.summary import LOOKUPS

_BUILDS_ANYTHING = re.compile(r"(build|create|instantiate|init|load|get)_?(\w*_)?(model|module|layer|net)\w*|build\w*")
_LOADS_A_MODEL = re.compile(r"torch\.(\w+\.)?load|pickle\.load|importlib\..*|hydra\..*")


def named(names: Names, entries: Iterable[str]) -> list[Symbol]:
    """The classes and functions that the user names.

    Each entry is `Name`, `Name.method` or `module:Name`, where a module is dotted or a path.
    """
    found = []
    for entry in entries:
        module, _, name = entry.rpartition(":")
        parts = tuple(filter(None, re.split(r"[./\\]", re.sub(r"\.(py|ipynb)$", "", module))))
        paths = [path for path in names.summaries if not parts or _module_parts(path)[-len(parts) :] == parts]
        meanings = [names.resolve(path, name) if parts else Symbol(path, name) for path in paths]
        symbols = [s for s in meanings if isinstance(s, Symbol) and (names.is_class(s) or names.is_function(s))]
        if not symbols:
            raise ExportableError(
                f"entry point `{entry}`: the project has no such {'class or function' if paths else 'module'}"
            )
        found += symbols
    return found


def _module_parts(path: Path) -> tuple[str, ...]:
    return path.parent.parts if path.stem == "__init__" else path.with_suffix("").parts


def of_export_calls(names: Names) -> list[Symbol]:
    """The modules that the export calls build. Empty unless the call of every script can be read.

    A call inside a package that cannot be read is taken for a library's general exporter.
    """
    classes: list[Symbol] = []
    for path, summary in names.summaries.items():
        for builders in summary["exports"]:
            built = _Construction(names, path, builders)
            # A wrapper that the script defines says nothing of the model that it is handed.
            if built.is_readable and any(cls.path != path for cls in built.modules):
                classes += built.modules
            elif path.with_name("__init__.py") not in names.summaries:
                return []
    return classes


class _Construction:
    """The modules that a script builds, found by following factories and constructors.

    A registry, a pickle or a name in a string can hide any class from it.
    """

    def __init__(self, names: Names, script: Path, builders: list[str]) -> None:
        self._names = names
        self._met: dict[Symbol, None] = {}
        self.is_readable = UNKNOWN not in builders and not all(name.startswith("*") for name in builders)
        for name in builders:
            meaning = names.resolve(script, name.lstrip("*"), loosely=True)
            holds_a_model = isinstance(meaning, Symbol) and names.is_class(meaning) and not names.is_module(meaning)
            if holds_a_model or _LOADS_A_MODEL.fullmatch(str(meaning)) or (meaning is None and name[0] != "*"):
                self.is_readable = False
            self._follow(script, name.lstrip("*"), called=True)
        self.modules = [symbol for symbol in self._met if names.is_class(symbol) and names.is_module(symbol)]

    def _follow(self, path: Path, name: str, called: bool) -> None:
        names = self._names
        symbol = None if name.startswith((".", "self.", "cls.", "super.")) else names.resolve(path, name, loosely=True)
        if not isinstance(symbol, Symbol):
            self.is_readable &= not called or not (
                name in LOOKUPS or _BUILDS_ANYTHING.fullmatch(name.rpartition(".")[2])
            )
        elif symbol.name and symbol not in self._met and self.is_readable:
            self._met[symbol] = None
            if names.is_class(symbol):
                owners = [base for base in names.lineage(symbol) if isinstance(base, Symbol)]
                for owner in owners:
                    functions = names.summaries[owner.path]["functions"]
                    for function in [each for each in functions if each.startswith(f"{owner.name}.")]:
                        self._read(Symbol(owner.path, function))
            elif names.is_function(symbol):
                self._read(symbol)
                if owner_name := symbol.name.rpartition(".")[0]:
                    self._follow(symbol.path, owner_name, called=False)
            else:
                variable, _, method = symbol.name.partition(".")
                entries = names.summaries[symbol.path]["tables"].get(variable, ())
                self.is_readable &= bool(entries) or not (called and method in ("", "get", "build", "create"))
                for entry in entries:
                    self._follow(symbol.path, entry, called=False)

    def _read(self, function: Symbol) -> None:
        uses = self._names.summaries[function.path]["functions"][function.name]
        # What `torch.load` gives is a whole model, unless it goes into one.
        if "torch.load" in uses["calls"].split() and "load_state_dict" not in uses["calls"]:
            self.is_readable = False
        for called, used in ((True, uses["calls"]), (False, uses["reads"])):
            for name in used.split():
                if not name.startswith(("self.", "cls.", "super.")):
                    self._follow(function.path, name, called)
