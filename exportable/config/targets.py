"""The names of the runtimes that a graph can be meant for."""

from __future__ import annotations

TARGETS = ("onnxruntime", "openvino", "tensorrt-7", "tensorrt-8", "tensorrt-10", "tensorrt-11")
TENSORRT_MINORS = {7: (2,), 8: (0, 2, 4, 5, 6), 10: tuple(range(17)), 11: (0, 1)}
"""The releases whose parsers the graph check knows."""
_MEANT_MINOR = {7: 2, 8: 6, 10: 1, 11: 0}
"""By a name that gives none. A released name never changes its meaning."""


def tensorrt_names() -> dict[str, str]:
    """Each name with a minor version, and the shortest name that means the same."""
    return {
        f"tensorrt-{major}.{minor}": f"tensorrt-{major}" + f".{minor}" * (minor != _MEANT_MINOR[major])
        for major, minors in TENSORRT_MINORS.items()
        for minor in minors
    }


def tensorrt_version(target: str) -> tuple[int, int] | None:
    """None for another runtime."""
    runtime, _, version = target.partition("-")
    if runtime != "tensorrt":
        return None
    major, _, minor = version.partition(".")
    return int(major), int(minor or _MEANT_MINOR[int(major)])


def is_among(target: str, scope: str) -> bool:
    """`scope` is a runtime, a whole series such as `tensorrt-8`, or a range such as `tensorrt-10.0 to 10.2`."""
    first, _, last = scope.partition(" to ")
    version, least, most = map(tensorrt_version, (target, first, f"tensorrt-{last}" if last else first))
    if not (version and least and most):
        return target == scope
    return least <= version <= most if "." in first else version[0] == least[0]
