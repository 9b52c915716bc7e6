"""Which files belong to a run, and where their project begins."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from exportable.config.paths import in_order, is_checkout
from exportable.config.patterns import compiled
from exportable.config.settings import Settings
from exportable.config.tracked import TrackedFiles
from exportable.errors import ExportableError
from exportable.syntax.cells import NOTEBOOK_SUFFIX

_INSTALLED = frozenset({"site-packages", "dist-packages", "__pypackages__", "node_modules"})
_NEVER_SOURCE = _INSTALLED | {
    *("__pycache__", ".git", ".hg", ".svn", ".eggs", ".tox", ".nox", ".venv", ".direnv", ".pixi"),
    *(".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".exportable_cache"),
}
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})

# The .gitignore files in force, outermost first, each with the length of its folder's path.
_Ignores = tuple[tuple[int, tuple[str, ...]], ...]


def python_files(paths: Iterable[Path], settings: Settings) -> list[Path]:
    """The Python files and notebooks at or under `paths`, resolved and sorted.

    A path that is named outright, or tracked, is taken even if a pattern of git's ignores it.
    `settings.exclude` always holds, because a hook names every changed file. Links inside a folder are not followed:
    what they lead to is either met anyway, or lies outside what was asked for.
    """
    found: set[Path] = set()
    for given in paths:
        path = resolved(given)
        if os.path.isdir(path):
            if not settings.excludes(path, is_folder=True):
                found.update(_walk(path, settings))
        elif not os.path.exists(path):
            raise ExportableError(f"{given}: no such file or folder")
        elif os.path.isfile(path) and not settings.excludes(path):
            found.add(path)
    return in_order(found)


def context_files(settings: Settings) -> list[Path]:
    """The files to index beside those that were asked for. A file that lies loose in a home folder has none."""
    return [] if _holds_unrelated_things(settings.root) else python_files([settings.root], settings)


def is_installed(path: Path) -> bool:
    """Whether a file belongs to an installed package or to the standard library."""
    return any(
        folder.name in _INSTALLED or (os.path.isfile(folder / "os.py") and os.path.isdir(folder / "encodings"))
        for folder in path.parents
    )


def resolved(path: Path) -> Path:
    # Path.resolve raises on a loop of links, before Python 3.13.
    return Path(os.path.realpath(path))


def find_root(paths: Iterable[Path]) -> Path:
    """The folder of the project that holds all of `paths`, which need not exist yet."""
    start = _common_folder([resolved(path) for path in paths] or [Path.cwd()])
    folders = list(_enclosing(start))
    for is_root in (config_file, is_checkout, _is_distribution):
        for folder in folders:
            if is_root(folder):
                return folder
    return _top_of_sources(start)


def config_file(folder: Path) -> Path | None:
    """The file that holds this folder's settings."""
    if os.path.isfile(own := folder / "exportable.toml"):
        return own
    shared = folder / "pyproject.toml"
    return shared if "tool.exportable" in _read(shared) else None


def _common_folder(paths: list[Path]) -> Path:
    folders = [path if os.path.isdir(path) else path.parent for path in paths]
    try:
        return Path(os.path.commonpath(folders))
    except ValueError:  # They are on different drives.
        return folders[0]


def _enclosing(start: Path) -> Iterator[Path]:
    """`start` and its parents, as far as they can belong to one project."""
    yield start
    if not _holds_unrelated_things(start):
        for folder in start.parents:
            if _holds_unrelated_things(folder):
                return
            yield folder


def _holds_unrelated_things(folder: Path) -> bool:
    if folder == folder.parent or folder.name in _INSTALLED:
        return True
    home = resolved(Path(os.path.expanduser("~")))
    if home.is_relative_to(folder) or folder in (home / "Desktop", home / "Documents", home / "Downloads"):
        return True
    temporary = ("/tmp", "/var/tmp", *(os.environ.get(name) for name in ("TMPDIR", "TEMP", "TMP")))
    return any(folder == resolved(Path(name)) for name in temporary if name)


def _is_distribution(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in ("pyproject.toml", "setup.py", "setup.cfg"))


def _top_of_sources(start: Path) -> Path:
    """With no mark of a project: leave no package cut in two, and take in the scripts up to the working folder."""
    top, *parents = _enclosing(start)
    here = Path.cwd()
    for parent in parents:
        in_package = os.path.isfile(parent / "__init__.py")
        if not (in_package or (parent.is_relative_to(here) and any(parent.glob("*.py")))):
            break
        top = parent
    return top


def _walk(top: Path, settings: Settings) -> Iterator[Path]:
    tracked = TrackedFiles()
    pending = [(str(top), _inherited_ignores(top, settings.root) if settings.respect_gitignore else (), False)]
    while pending:
        folder, ignores, only_tracked = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            continue
        if folder != str(top) and not _ENVIRONMENT_MARKS.isdisjoint(entries):
            continue
        if settings.respect_gitignore and (".gitignore" in entries or ".git" in entries):
            ignores = _with_ignores_of(Path(folder), ignores)
        for name, entry in entries.items():
            is_folder = entry.is_dir(follow_symlinks=False)
            if name in _NEVER_SOURCE or not (
                is_folder or (name.endswith((".py", NOTEBOOK_SUFFIX)) and entry.is_file(follow_symlinks=False))
            ):
                continue
            path = Path(entry.path)
            is_ignored = (only_tracked and ".git" not in entries) or _is_ignored(entry.path, is_folder, ignores)
            if settings.excludes(path, is_folder=is_folder) or (is_ignored and not tracked.lie_at(path)):
                continue
            if is_folder:
                pending.append((entry.path, ignores, is_ignored))
            else:
                yield path


def _inherited_ignores(top: Path, root: Path) -> _Ignores:
    """The rules of the folders above `top`. They lapse if they ignore `top` itself, which was asked for."""
    folders = list(_enclosing(top))
    outermost = next(filter(is_checkout, folders), root)
    ignores: _Ignores = ()
    for folder in reversed(folders):
        if _is_ignored(str(folder), True, ignores):
            ignores = ()
        if folder != top and folder.is_relative_to(outermost):
            ignores = _with_ignores_of(folder, ignores)
    return ignores


def _with_ignores_of(folder: Path, outer: _Ignores) -> _Ignores:
    if is_checkout(folder):
        outer = ()
    lines = _read(folder / ".git" / "info" / "exclude").splitlines() + _read(folder / ".gitignore").splitlines()
    return (*outer, (len(os.path.join(folder, "")), tuple(lines))) if lines else outer


def _is_ignored(path: str, is_folder: bool, ignores: _Ignores) -> bool:
    for prefix_length, lines in reversed(ignores):
        verdict = compiled(lines).check_file(path[prefix_length:] + "/" * is_folder).include
        if verdict is not None:
            return verdict
    return False


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError:
        return ""
