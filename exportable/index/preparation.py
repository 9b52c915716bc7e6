"""The files that only a data-preparation script uses, such as a teacher network or a mel filter."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from exportable.index.names import Names, Symbol

_PREPARES_DATA = re.compile(
    r"pre_?process\w*|prepare\w*|\w+_pre_?process\w*|(generate|extract|make|create|compute)_\w+"
)


def files_for_preparing_data(names: Names) -> set[Path]:
    """The files that no code imports but a script that prepares data.

    Empty unless other code uses another model: a project's only script may have any name.
    """
    scripts = {path for path in names.summaries if _PREPARES_DATA.fullmatch(path.stem) and _is_script(names, path)}
    if not scripts:
        return set()
    imports = {path: set(_imported_files(names, path)) for path in names.summaries}
    for_data = _with_imports(scripts, imports)
    others = names.summaries.keys() - for_data
    for_others = _with_imports((file for path in others for file in imports[path]), imports)
    if not any(_holds_a_module(names, path) for path in for_others):
        return set()
    return for_data - for_others


def _is_script(names: Names, path: Path) -> bool:
    """Whether a file lies outside any package, and does something when it is run."""
    return path.with_name("__init__.py") not in names.summaries and bool(names.summaries[path]["top_level_calls"])


def _holds_a_module(names: Names, path: Path) -> bool:
    return any(names.is_module(Symbol(path, name)) for name in names.summaries[path]["classes"])


def _imported_files(names: Names, path: Path) -> Iterator[Path]:
    summary = names.summaries[path]
    imported = [*summary["imports"].values(), *summary["inner_imports"].values(), *summary["stars"]]
    meanings = [names.imported(path, name) for name in imported]
    # After `import nets.unet`, only a use such as `nets.unet.UNet()` names the file.
    calls = {*summary["top_level_calls"].split()}
    calls.update(name for uses in summary["functions"].values() for name in uses["calls"].split())
    meanings += [names.resolve(path, name, loosely=True) for name in calls if name.count(".") > 1]
    return (meaning.path for meaning in meanings if isinstance(meaning, Symbol) and meaning.path != path)


def _with_imports(files: Iterable[Path], imports: dict[Path, set[Path]]) -> set[Path]:
    """The files, and all that they import, near or far."""
    found: set[Path] = set()
    pending = list(files)
    while pending:
        if (path := pending.pop()) not in found:
            found.add(path)
            pending += imports[path]
    return found
