"""The methods other than `forward` by which a project runs its models, such as `infer`, `predict` or `decode`."""

import re
from collections.abc import Container
from functools import cached_property
from pathlib import Path

from exportable.index.names import Names, Symbol
from exportable.index.summary import INFERENCE_METHOD

_TRAINING = re.compile(r"(\w+_)?((pre_?)?train(er|ing)?|fine_?tun(e|ing)|fit)(_\w+)?")
_SETS_UP = re.compile(r"_*(load|save|init|reset|setup|from|fuse|prune|calibrate|warm_?up|profile|export|to)(_\w+)?")


class Serving:
    """Which methods inference code calls.

    Receivers are seldom known, so a call of `anything.infer(...)` counts for every model that has an `infer`.
    """

    def __init__(self, names: Names, model_code: Container[Symbol]) -> None:
        """`model_code` holds the functions that a `forward` reaches. What they call says nothing of how it is used."""
        self._names = names
        self._inference_calls: dict[Path, set[str]] = {}
        """By each file that trains nothing, the dotted names that it calls outside any model."""
        self._beside_forward: set[str] = set()
        self.method_names: set[str] = set()
        """Those that inference code calls, on anything."""
        for path, summary in names.summaries.items():
            calls = set(summary["top_level_calls"].split())
            for name, uses in summary["functions"].items():
                owner = names.owner(Symbol(path, name))
                if Symbol(path, name) not in model_code and not (owner and names.is_module(owner)):
                    calls.update(uses["calls"].split())
            methods = {name.rpartition(".")[2] for name in calls if self._may_be_on_a_model(path, name)}
            if _TRAINING.fullmatch(path.stem) or "backward" in methods:
                # A training script often validates by the method that is served, and calls many that are not.
                methods = set(filter(INFERENCE_METHOD.fullmatch, methods))
            else:
                self._inference_calls[path] = calls
                self._beside_forward.update(summary["beside_forward"])
            self.method_names |= methods

    def _may_be_on_a_model(self, path: Path, name: str) -> bool:
        receiver, dot, _ = name.rpartition(".")
        if not dot or receiver in ("self", "cls", "super"):
            return False
        is_from_a_library = bool(receiver) and isinstance(self._names.resolve(path, receiver, loosely=True), str)
        return not is_from_a_library

    def serves(self, method: Symbol) -> bool:
        """Whether inference code calls this method of a module to compute something, and not to set the module up."""
        name = method.name.rpartition(".")[2]
        if name not in self.method_names or _SETS_UP.fullmatch(name) or _TRAINING.fullmatch(name):
            return False
        return bool(INFERENCE_METHOD.fullmatch(name)) or self._runs_layers(method, set())

    def _runs_layers(self, method: Symbol, met: set[Symbol]) -> bool:
        """Whether it calls its own module or a layer of it, directly or through other methods."""
        names = self._names
        owner = names.owner(method)
        if owner is None or method in met:
            return False
        met.add(method)
        for call in names.summaries[method.path]["functions"][method.name]["calls"].split():
            head, _, attribute = call.partition(".")
            if head != "self":
                continue
            if attribute in ("", "forward") or names.storers(owner, attribute):
                return True
            if any(self._runs_layers(other, met) for other in names.overrides(owner, attribute)):
                return True
        return False

    def drives_forward(self, method: Symbol) -> bool:
        """Whether this is a `generate` that calls its own module. It loops over tokens, and each step is exported."""
        calls = self._names.summaries[method.path]["functions"][method.name]["calls"].split()
        return method.name.endswith(".generate") and not {"self", "self.forward"}.isdisjoint(calls)

    def bypasses_forward(self, model: Symbol, method: str) -> bool:
        """Whether only training calls the model itself: all other code that builds it runs it by this method."""
        if not INFERENCE_METHOD.fullmatch(method) or method in self._beside_forward:
            return False
        # A factory beside the class, or in a package's __init__.py, does not show how the model is run.
        users = [path for path in self._builders.get(model, ()) if path != model.path and path.stem != "__init__"]
        return all(any(name.endswith(f".{method}") for name in self._inference_calls[path]) for path in users)

    @cached_property
    def _builders(self) -> dict[Symbol, set[Path]]:
        """By class, the inference files that call it, or a method on it such as `Model.from_pretrained`."""
        found: dict[Symbol, set[Path]] = {}
        for path, calls in self._inference_calls.items():
            for name in calls:
                meaning = None if name.startswith(".") else self._names.resolve(path, name, loosely=True)
                if isinstance(meaning, Symbol):
                    found.setdefault(self._names.owner(meaning) or meaning, set()).add(path)
        return found
