"""Fourier transforms that an exporter lacks are built from plain operators during export."""

import ast

from exportable.authoring import TORCHSCRIPT, Code, Harm, Report, Reports, Rule
from exportable.facts.complex_values import SHIFTS, TRANSFORMS, is_complex, transform_name
from exportable_rules.operators._spectra import first_operand
from exportable_rules.operators.pairs import fix_for_dynamo, fixes, is_paired

rule = Rule("fft", Harm.FAILS)

_MESSAGE = "the TorchScript exporter has no `torch.fft`"
_LONGEST = 2048


@rule.on_call(*TRANSFORMS, *SHIFTS)
def check(call: ast.Call, code: Code) -> Reports:
    operand, name = first_operand(call), transform_name(code, call)
    if name is None or operand is None or is_paired(operand) or code.exporter == "dynamo":
        return
    # A complex operand is dealt with at the place that made it.
    if is_complex(code, operand) or (not code.watched and name.startswith("irfft")):
        return
    seen = code.seen(operand)
    if seen and any(size and size > _LONGEST for size in _transformed(call, seen.sizes or (), code)):
        advice = "As a matrix product, a transform of this length would be too slow. Dynamo writes ONNX's DFT."
        yield Report(call, _MESSAGE, advice=advice, exporters=TORCHSCRIPT)
    else:
        fix, *fallbacks = fixes(code, call, operand)
        yield Report(call, _MESSAGE, fix, fallbacks=fallbacks, exporters=TORCHSCRIPT, needs_run=True)


@rule.on_call("stft")
def short_time(call: ast.Call, code: Code) -> Reports:
    if code.is_torch_call(call, "stft") and is_complex(code, call) and code.exporter != "dynamo":
        fix = next(iter(fixes(code, call, None)), None)
        advice = None if fix else "Pass `return_complex=False`, and work on the two parts."
        message = "the TorchScript exporter has no `stft` with a complex result"
        yield Report(call, message, fix, advice, exporters=TORCHSCRIPT, needs_run=True)


@rule.on_call("istft")
def inverse_short_time(call: ast.Call, code: Code) -> Reports:
    if code.is_torch_call(call, "istft"):
        is_dynamo = code.exporter == "dynamo"
        fix = fix_for_dynamo(code, code.statement(call)) if is_dynamo else next(iter(fixes(code, call, None)), None)
        advice = None if fix else "Invert each frame with `irfft`, and add the frames up with `conv_transpose1d`."
        yield Report(call, "neither exporter can translate `istft`", fix, advice)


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
