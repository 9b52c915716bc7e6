"""How often the corpus of PyPI model code calls each operator, counted by its spelling."""

from __future__ import annotations

import ast
import json
import sys
from collections import Counter
from functools import cache
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from pinned import CACHE, PACKAGES, fetch


def calls_in(source: bytes) -> Counter[str]:
    """Functions and layers by their dotted name below `torch`, and methods as `.name`."""
    tree = ast.parse(source)
    nodes = list(ast.walk(tree))
    imports = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            imports |= {
                a.asname or a.name.split(".")[0]: a.name if a.asname else a.name.split(".")[0] for a in node.names
            }
        elif isinstance(node, ast.ImportFrom):
            imports |= {a.asname or a.name: f"{'.' * node.level}{node.module}.{a.name}" for a in node.names}
    counts: Counter[str] = Counter()
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        root, path = call.func, ""
        while isinstance(root, ast.Attribute):
            root, path = root.value, f".{root.attr}{path}"
        if isinstance(root, ast.Name) and root.id in imports:
            name = imports[root.id] + path
            if name.startswith(("torch.", "torchvision.")):
                counts[name.removeprefix("torch.")] += 1
        elif isinstance(call.func, ast.Attribute) and getattr(call.func.value, "id", "") != "self":
            counts[f".{call.func.attr}"] += 1
    return counts


@cache
def usage() -> Counter[str]:
    """Over the files that define a `forward`, and all of kornia, whose functions are its models."""
    saved = CACHE / "usage.json"
    if not saved.exists():
        total: Counter[str] = Counter()
        for path in (path for package in PACKAGES for path in fetch(package).rglob("*.py")):
            if b"def forward" in (source := path.read_bytes()) or "kornia" in path.parts:
                total += calls_in(source)
        saved.write_text(json.dumps(total))
    return Counter(json.loads(saved.read_text()))


def uses(operator: str) -> int:
    """A method is counted by its name, whatever it is called on."""
    return usage()[operator.replace("F.", "nn.functional.")] + usage()[f".{operator}"]
