"""The functions that a model can reach, from its `forward` or a method that is served, and who calls them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from exportable.index import entry_points
from exportable.index.names import Names, Symbol
from exportable.index.preparation import files_for_preparing_data
from exportable.index.serving import Serving

_TRAINING_ONLY = re.compile(r"(Loss|Criterion)(es)?([A-Z0-9_]\w*)?$")
_TRAINING_STEP = re.compile(r"_?(loss(es)?(_\w+)?|\w+_loss(es)?|(get|build|prepare)_targets?(_\w+)?|forward_train)")
_BESIDE_THE_MODEL = re.compile(
    r"loss(es)?|criterion|metrics?|data|datasets?|data_?(loader|preprocessor)s?|augment(ation)?s?"
)
_FOR_TRAINING = re.compile(
    r"(?i:loss|criterion|hungarian|assigner)|Metric|Augment|^Random[A-Z]|^(Random)?(Mixup|MixUp|Cut[Mm]ix|Mosaic)"
    r"|SSIM|PSNR|LPIPS|^Discriminator|Discriminator(\.|$)"
)
_FOR_TRAINING_FILE = re.compile(
    r"(\w+_)?(loss(es)?|criterion|metrics?|(ms)?ssim|psnr|lpips|augment(ation)?s?|evaluat(ion|or)s?)(_\w+)?"
)
_READS_IMAGES = re.compile(r"(cv2|PIL|imageio|requests)\.")
# On an unknown receiver these are nearly always a tensor's, a module's or a container's.
_STOCK_METHODS = {
    *("to", "train", "eval", "cuda", "cpu", "get", "update", "append", "items", "keys", "values", "apply"),
    *("size", "view", "load", "save", "state_dict", "load_state_dict", "backward", "step", "__init__"),
}
_IMPLICIT_METHODS = ("__call__", "__getitem__")


def _is_beside_the_model(path: Path, root: Path) -> bool:
    """Whether a file is named for losses, data or augmentations. Its modules count only where a model builds them."""
    parts = (*path.parts[len(root.parts) : -1], path.stem)
    return any(map(_BESIDE_THE_MODEL.fullmatch, parts))


class Reach(NamedTuple):
    callers: dict[Symbol, list[Symbol]]
    """Each reached function, with the reached functions that name it."""
    scripted: set[Symbol]
    """The functions that the source itself has TorchScript compile."""
    kernel_wrappers: set[Symbol]
    """Each `autograd.Function` whose `forward` calls a compiled one. No export records what is around that call."""
    aside: set[Symbol]
    """The reached functions and the classes that no export seems to run: training's, or beyond the entry points."""


def find_reach(names: Names, root: Path, entries: Sequence[str] = ()) -> Reach:
    """`entries` are the entry points that the user named."""
    named = entry_points.named(names, entries)
    search = _Search(names, root, named, every_model=True)
    serving = Serving(names, search.callers)
    search.add_served(serving)
    exporting = search
    if named:
        exporting = _Search(names, root, named, every_model=False)
        exporting.add_served(serving, only=set(named))
    elif built := entry_points.of_export_calls(names):
        # An export call runs `forward`, whatever a demo does.
        exporting = _Search(names, root, built, every_model=False)
    aside = {*search.callers, *search.classes} - exporting.exported(named)
    if exporting is search:
        for_data = files_for_preparing_data(names)
        aside.update(symbol for symbol in (*search.callers, *search.classes) if symbol.path in for_data)
    return Reach(search.callers, search.scripted(), search.kernel_wrappers, aside)


class _Search:
    """Follows calls from some starting points, and notes each function and class that it meets.

    A method of an unknown receiver is looked for in the models, and in the classes that they build.
    """

    def __init__(self, names: Names, root: Path, starts: Sequence[Symbol], every_model: bool) -> None:
        self._names, self._root, self._starts = names, root, set(starts)
        self._uncalled: set[Symbol] = set()
        """Reached because a model has them, not because a function names them."""
        self.callers: dict[Symbol, list[Symbol]] = {}
        self.kernel_wrappers: set[Symbol] = set()
        self._pending: list[Symbol] = []
        self.classes: set[Symbol] = set()
        self._parts: set[Symbol] = set()
        """The classes whose `forward` other code may call: a model that builds them, or their own `generate`."""
        self._bypassed: set[Symbol] = set()
        """The models that are run by another method than `forward`."""
        self._methods_by_name: dict[str, list[Symbol]] = {}
        self._called_methods: dict[str, list[Symbol]] = {}
        self._methods: dict[Symbol, list[str]] = {}
        self._plain_parts: list[Symbol] = []
        """Not modules, and of use only to code that spells out `.forward`."""
        for path, summary in names.summaries.items():
            for function in summary["functions"]:
                owner, _, method = function.rpartition(".")
                if owner:
                    self._methods.setdefault(Symbol(path, owner), []).append(method)
        self._method_names = {method for methods in self._methods.values() for method in methods}
        for start in starts:
            if names.is_function(start):
                self._reach(start)
            if cls := start if names.is_class(start) else names.owner(start):
                self._add_class(cls)
                if cls not in self._starts:
                    self._bypassed.add(cls)
        for path, summary in names.summaries.items() if every_model else ():
            if _is_beside_the_model(path, root):
                continue
            for name in summary["classes"]:
                if self._names.is_module(cls := Symbol(path, name)):
                    self._add_class(cls)
                elif names.method(cls, "forward") and not names.method(cls, "__call__"):
                    self._plain_parts.append(cls)
        self._follow_all()
        for name in sorted({name for summary in names.summaries.values() for name in summary["as_forward"]}):
            for stand_in in self._methods_by_name.get(name, ()):
                self._reach(stand_in)
        self._follow_all()

    def add_served(self, serving: Serving, only: set[Symbol] | None = None) -> None:
        """Reach the methods that inference code calls: those of every model, or of `only` some."""
        names = self._names
        for model in sorted(self.classes if only is None else self.classes & only):
            if not names.is_module(model):
                continue
            bases = [base for base in names.lineage(model) if isinstance(base, Symbol)]
            own = {name for base in bases for name in self._methods.get(base, ())} - {"forward"}
            for name in sorted(own & serving.method_names):
                if (method := names.method(model, name)) and serving.serves(method):
                    self._reach(method)
                    if method not in self._starts and serving.drives_forward(method):
                        self._uncalled.discard(method)
                        self._parts.add(model)
                    elif model not in self._starts and serving.bypasses_forward(model, name):
                        self._bypassed.add(model)
        self._follow_all()

    def _follow_all(self) -> None:
        while self._pending:
            self._follow(self._pending.pop())

    def _reach(self, function: Symbol | None, caller: Symbol | None = None) -> None:
        if function is None or _TRAINING_STEP.fullmatch(function.name.rpartition(".")[2]):
            return
        if function not in self.callers:
            self.callers[function] = []
            self._pending.append(function)
        if caller:
            self.callers[function].append(caller)
        else:
            self._uncalled.add(function)

    def _add_class(self, cls: Symbol) -> None:
        """Note that a model may have an instance of this class."""
        if cls in self.classes or (_TRAINING_ONLY.search(cls.name) and cls not in self._starts):
            return
        self.classes.add(cls)
        if self._wraps_kernel(cls):
            self.kernel_wrappers.add(cls)
            return
        for base in self._names.lineage(cls)[1:]:
            if isinstance(base, Symbol):
                self._add_class(base)
        for method in self._methods.get(cls, ()):
            function = Symbol(cls.path, f"{cls.name}.{method}")
            if method == "forward" or (method in _IMPLICIT_METHODS and not self._is_dataset(cls)):
                self._reach(function)
            elif method == "__init__":
                self._add_parts_of(function)
            self._methods_by_name.setdefault(method, []).append(function)
            for caller in self._called_methods.get(method, ()):
                self._reach(function, caller)

    def _wraps_kernel(self, cls: Symbol) -> bool:
        names = self._names
        forward = names.summaries[cls.path]["functions"].get(f"{cls.name}.forward")
        if not forward or not any(str(base).startswith("torch.autograd.") for base in names.lineage(cls)):
            return False
        callees = [names.resolve(cls.path, n) for n in forward["calls"].split() if "forward" in n.rpartition(".")[2]]
        return any(isinstance(c, str) or (c and not names.is_function(c)) for c in callees)

    def _is_dataset(self, cls: Symbol) -> bool:
        return any("Dataset" in (base if isinstance(base, str) else base.name) for base in self._names.lineage(cls))

    def _add_parts_of(self, constructor: Symbol) -> None:
        """Notes the classes that a constructor builds and the functions that it stores, which the graph may run."""
        uses = self._names.summaries[constructor.path]["functions"][constructor.name]
        for called, used in ((True, uses["calls"]), (False, uses["reads"])):
            for name in used.split():
                for symbol in self._meanings(constructor, name):
                    if self._names.is_class(symbol):
                        self._add_part(symbol, constructor)
                    elif not called and "init" not in symbol.name.rpartition(".")[2].lower():
                        self._reach(symbol)

    def _add_part(self, cls: Symbol, builder: Symbol) -> None:
        self._add_class(cls)
        # `super(Net, self)` names a class too.
        owner = self._names.owner(builder)
        if owner is None or cls not in self._names.lineage(owner):
            self._parts.add(cls)

    def _meanings(self, function: Symbol, name: str) -> list[Symbol]:
        """The functions and classes that a name in a function stands for."""
        names = self._names
        head, _, rest = name.partition(".")
        if name in ("self", "self.__call__") and not function.name.endswith(".__init__"):
            rest = "forward"  # A module that is called, or handed to other code, runs that.
        if head in ("self", "cls", "super"):
            if rest not in self._method_names or not (owner := names.owner(function)):
                return []
            if head == "super":
                return list(filter(None, [names.method(owner, rest, inherited=True)]))
            return names.overrides(owner, rest)
        found = head and names.resolve(function.path, name, loosely=True)
        if not isinstance(found, Symbol):
            return []
        if names.is_function(found) or names.is_class(found):
            return [found]
        if not (cls := names.owner(found)):
            return []
        # What a module inherits from torch, such as a Function's `apply`, runs its `forward`.
        method = names.method(cls, found.name.rpartition(".")[2])
        if method:
            return [method]
        return [cls] if names.is_module(cls) else []

    def _targets(self, function: Symbol) -> Iterator[tuple[str, bool, list[Symbol]]]:
        uses = self._names.summaries[function.path]["functions"][function.name]
        for called, used in ((True, uses["calls"]), (False, uses["reads"])):
            for name in used.split():
                yield name, called, self._meanings(function, name)

    def _follow(self, function: Symbol) -> None:
        for name, called, symbols in self._targets(function):
            for symbol in symbols:
                if not self._names.is_class(symbol):
                    self._reach(symbol, function)
                elif called and not _TRAINING_ONLY.search(symbol.name):
                    self._add_part(symbol, function)
                    if not self._names.is_module(symbol):
                        self._reach(self._names.method(symbol, "__init__"), function)
            if called and not symbols and "." in name:
                self._follow_method(function, name)

    def _follow_method(self, function: Symbol, name: str) -> None:
        receiver, _, method = name.rpartition(".")
        if method not in self._method_names or method in _STOCK_METHODS or receiver in ("self", "super"):
            return
        if receiver and isinstance(self._names.resolve(function.path, receiver, loosely=True), str):
            return
        while method == "forward" and self._plain_parts:
            self._add_class(self._plain_parts.pop())
        self._called_methods.setdefault(method, []).append(function)
        for candidate in self._methods_by_name.get(method, ()):
            self._reach(candidate, function)

    def exported(self, named: Sequence[Symbol]) -> set[Symbol]:
        """The classes and functions that are left without those for training, data and evaluation."""
        callees: dict[Symbol, list[Symbol]] = {}
        for function, callers in self.callers.items():
            for caller in callers:
                callees.setdefault(caller, []).append(function)
        own_files = {symbol.path for symbol in named}
        found: set[Symbol] = set()
        pending = [*self.classes, *(self._uncalled - self._forwards_for_training())]
        while pending:
            if (symbol := pending.pop()) not in found and (
                symbol.path in own_files or not self._is_for_training(symbol)
            ):
                found.add(symbol)
                pending += callees.get(symbol, ())
        return found

    def _forwards_for_training(self) -> set[Symbol]:
        """The `forward`s of the models that inference runs by another method.

        Each still counts if that method calls it.
        """
        names = self._names
        bypassed = self._bypassed - self._parts
        bases = {base for model in bypassed for base in names.lineage(model)} - self._parts
        idle = {names.method(model, "forward") for model in bypassed}
        needed = {names.method(cls, "forward") for cls in self.classes - bases}
        return {forward for forward in idle - needed if forward} - self._starts

    def _is_for_training(self, symbol: Symbol) -> bool:
        """Whether a symbol seems to serve training or data, by its name, its file, or because it decodes images."""
        path, summary = symbol.path, self._names.summaries[symbol.path]
        is_a_package = path.stem == "__init__" and path.parent != self._root
        if (
            _FOR_TRAINING.search(symbol.name)
            or _FOR_TRAINING_FILE.fullmatch(path.parent.name if is_a_package else path.stem)
            or _is_beside_the_model(path, self._root)
        ):
            return True
        calls = summary["functions"][symbol.name]["calls"].split() if self._names.is_function(symbol) else ()
        heads = {name.partition(".")[0] for name in calls}
        return any(_READS_IMAGES.match(f"{summary['imports'].get(head)}.") for head in heads)

    def scripted(self) -> set[Symbol]:
        pending = []
        for path, summary in self._names.summaries.items():
            for name in summary["scripted"]:
                for symbol in self._meanings(Symbol(path, ""), name):
                    is_class = self._names.is_class(symbol)
                    pending.append(self._names.method(symbol, "forward") if is_class else symbol)
        found: set[Symbol] = set()
        while pending:
            if (function := pending.pop()) and function not in found and self._names.is_function(function):
                found.add(function)
                pending += [symbol for _, _, symbols in self._targets(function) for symbol in symbols]
        return found
