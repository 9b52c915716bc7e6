"""A short Fourier transform becomes a matrix product during export."""

import ast

from exportable.authoring import TORCHSCRIPT, Code, Harm, Report, Reports, Rule
from exportable_rules.operators.pairs import first_operand, is_paired, pair, seen_complex

rule = Rule("fft", Harm.FAILS, exporters=TORCHSCRIPT)

_TRANSFORMS = [kind + axes for kind in ("fft", "ifft", "rfft", "irfft") for axes in ("", "2", "n")]
_TRANSFORMS += ["fftshift", "ifftshift"]
_MESSAGE = "`torch.fft` exports only with `dynamo=True`"
_LONGEST = 2048


@rule.on_call(*_TRANSFORMS)
def check(call: ast.Call, code: Code) -> Reports:
    operand = first_operand(call)
    if not _is_transform(call, code) or operand is None or is_paired(operand):
        return
    # A complex operand is a pair already, once the place that made it is fixed.
    inverts_spectrum = not code.watched and ".irfft" in (code.qualified(call.func) or "")
    if seen_complex(operand, code) or inverts_spectrum or _gives_spectrum(code.origin(operand), code):
        return
    seen = code.seen(operand)
    if seen and any(size and size > _LONGEST for size in _transformed(call, seen.sizes or (), code)):
        advice = "Export with `dynamo=True`: as a matrix product, a transform of this length would be too slow."
        yield Report(call, _MESSAGE, advice=advice)
    else:
        yield Report(call, _MESSAGE, pair(operand), needs_run=True)


def _is_transform(node: ast.expr, code: Code) -> bool:
    module, _, name = ((isinstance(node, ast.Call) and code.qualified(node.func)) or "").rpartition(".")
    return module == "torch.fft" and name in _TRANSFORMS


def _gives_spectrum(node: ast.expr, code: Code) -> bool:
    """A shift of a real tensor is real, and so is an inverse real transform."""
    if not isinstance(node, ast.Call) or not _is_transform(node, code):
        return False
    name = (code.qualified(node.func) or "").rpartition(".")[2]
    if name.endswith("shift"):
        return (operand := first_operand(node)) is not None and _gives_spectrum(code.origin(operand), code)
    return not name.startswith("irfft")


def _transformed(call: ast.Call, sizes: tuple[int | None, ...], code: Code) -> list[int | None]:
    """The sizes of the transformed axes, or of all where the source does not name them."""
    if "shift" in (code.qualified(call.func) or ""):
        return []
    dim = (code.arguments(call, "input", "size", "dim", "norm") or {}).get("dim")
    default = {"2": (-2, -1), "n": None}.get((code.qualified(call.func) or "")[-1], -1)
    axes = code.value(dim).constant if dim else default
    if axes is None or not sizes:
        return list(sizes)
    return [sizes[axis] for axis in (axes if isinstance(axes, tuple) else [axes])]
