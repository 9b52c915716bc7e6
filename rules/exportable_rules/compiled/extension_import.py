"""An extension whose operator has a stand-in no longer has to be built for the model to be imported."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

from exportable.authoring import After, Edit, Harm, Replace, Report, Rule, assumed, safe
from exportable.facts.code import Code
from exportable.index.names import Symbol
from exportable.index.summary import imported
from exportable.syntax.nodes import last_name, names_in, statements, walk
from exportable_rules.compiled.extensions import is_compiled_module, is_foreign
from exportable_rules.compiled.kernels import has_own_rule, is_autograd_function, method

rule = Rule("extension-import", Harm.FAILS)

_TITLE = "Make the import optional"
_IMPORTS = (ast.Import, ast.ImportFrom)


@rule.on(*_IMPORTS, anywhere=("autograd", "_kernel_or", "import _C"))
def check(statement: ast.Import | ast.ImportFrom, code: Code) -> Iterator[Report]:
    bound = dict(imported(statement))
    meanings = [code.names.imported(code.path, meaning) for meaning in bound.values()]
    if not all(isinstance(meaning, str) and is_foreign(meaning) for meaning in meanings) or code.function(statement):
        return
    # `import a.b` binds `a`, which may well import.
    is_dotted = isinstance(statement, ast.Import) and any("." in a.name and not a.asname for a in statement.names)
    if "*" in bound or (is_dotted and not all(meaning == "mmcv" for meaning in meanings)):
        return
    if all(_is_dispensable(name, meaning, code) for name, meaning in bound.items()) and (
        edit := _edit(statement, code)
    ):
        message = f"the model has a stand-in for its compiled operator, but still needs `{next(iter(bound))}` to import"
        if catcher := _catcher(code):
            fix = assumed(_TITLE, f"{catcher.name} does not rely on the ImportError that it catches", edit)
        else:
            fix = safe(_TITLE, edit)
        yield Report(statement, message, fix)


def _is_dispensable(name: str, meaning: str, code: Code) -> bool:
    if (
        not is_compiled_module(meaning)
        and b"_kernel_or" not in code.source.data
        and b"def apply" not in code.source.data
    ):
        return False
    uses = [node for node in code.members(code.module) if isinstance(node, ast.Name) and node.id == name]
    uses = [use for use in uses if isinstance(use.ctx, ast.Load)]
    if not uses or not all(code.function(use) for use in uses):
        return False
    if any(_is_tested(use, code) for use in uses):
        return True
    if all(_is_chosen(use, code) for use in uses):
        return True
    return is_compiled_module(meaning) and _loaded_with_stand_in(code)


def _is_tested(use: ast.Name, code: Code) -> bool:
    """Whether this is the `is None` by which an `apply` turns to its stand-in."""
    function, owner = code.function(use), code.owner(use)
    if owner is None or function is not method(owner, "apply") or not is_autograd_function(owner, code):
        return False
    return isinstance(code.parent(use), ast.Compare)


def _is_chosen(use: ast.Name, code: Code) -> bool:
    calls = (node for node in code.ancestors(use) if isinstance(node, ast.Call))
    return any((last_name(call.func) or "").startswith("_kernel_or") for call in calls)


def _edit(statement: ast.Import | ast.ImportFrom, code: Code) -> Edit | None:
    names = [name for name, _ in imported(statement)]
    missing = " = ".join([*names, "None"])
    holder = code.parent(statement)
    if not isinstance(holder, ast.Try):
        if any(isinstance(node, (ast.Try, ast.ExceptHandler)) for node in code.ancestors(statement)):
            return None
        return Replace(statement, f"try:\n    {{statement}}\nexcept ImportError:\n    {missing}", statement=statement)
    if statement not in holder.body or len(holder.handlers) != 1:
        return None
    # A handler that lets the name stay unbound would make the stand-in's test a NameError.
    handler = holder.handlers[0].body
    if any(isinstance(node, (ast.Raise, *_IMPORTS)) for node in walk(*handler)) or _assigned(code) & set(names):
        return None
    return Replace(handler[0], missing) if isinstance(handler[0], ast.Pass) else After(handler[-1], missing)


def _assigned(code: Code) -> set[str]:
    """The names that are given None at module level."""
    assignments = [node for node in statements(code.module.body) if isinstance(node, (ast.Assign, ast.AnnAssign))]
    plain = [node for node in assignments if not isinstance(node.value, ast.Call)]
    return names_in(*(target for node in plain for target in getattr(node, "targets", None) or [node]))


def _loaded_with_stand_in(code: Code) -> bool:
    """Whether the `__init__.py` of a package around this file loads both it and an operator that has a stand-in."""
    names = code.names
    for folder in code.path.parents[:2]:
        package = folder / "__init__.py"
        loaded = _loaded_by([package], code) if package in names.summaries else []
        if code.path in loaded and any(_has_stand_in(path, code) for path in loaded if path.is_relative_to(folder)):
            return True
    return False


def _has_stand_in(path: Path, code: Code) -> bool:
    """Or is about to get one: the files of a project are fixed side by side."""
    if b"autograd" not in code.session.project.content(path):
        return False
    other = code.session.code(path)
    classes = [node for node in statements(other.module.body) if isinstance(node, ast.ClassDef)]
    return any(has_own_rule(cls, other) and (other is not code or method(cls, "apply")) for cls in classes)


def _modules_of(path: Path, meanings: Iterable[str], code: Code) -> Iterator[Path]:
    """The project's files that these imports of a file pass through."""
    for meaning in meanings:
        ends = [index for index, letter in enumerate(f"{meaning}.") if letter == "." and meaning[:index].strip(".")]
        for stop in ends:
            if isinstance(found := code.names.imported(path, meaning[:stop]), Symbol):
                yield found.path


def _loaded_by(paths: Iterable[Path], code: Code) -> list[Path]:
    loaded = list(dict.fromkeys(paths))
    for path in loaded:
        summary = code.names.summaries[path]
        modules = _modules_of(path, [*summary["imports"].values(), *summary["stars"]], code)
        loaded += [module for module in dict.fromkeys(modules) if module not in loaded]
    return loaded


def _catcher(code: Code) -> Path | None:
    """A file that tries to import this one, and may build another model where that fails."""
    for path, content in code.session.project.contents.items():
        if path == code.path or b"except" not in content or path not in code.names.summaries:
            continue
        for node in walk(code.session.code(path).module):
            if isinstance(node, ast.Try) and not all(isinstance(h.body[-1], ast.Raise) for h in node.handlers):
                tried = [m for each in node.body if isinstance(each, _IMPORTS) for _, m in imported(each)]
                if code.path in _loaded_by(_modules_of(path, tried, code), code):
                    return path
    return None
