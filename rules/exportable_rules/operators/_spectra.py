"""Fourier transforms in a rewrite that computes on real and imaginary parts."""

import ast

from exportable.authoring import Code, Helper, Hole, Template
from exportable.syntax.nodes import bind
from exportable_rules.operators._real_arithmetic import Arithmetic, Pair, Unsupported

_STFT = "input n_fft hop_length win_length window center pad_mode normalized onesided return_complex".split()
_ISTFT = "input n_fft hop_length win_length window center normalized onesided length return_complex".split()


def first_operand(call: ast.Call) -> ast.expr | None:
    named = [keyword.value for keyword in call.keywords if keyword.arg in ("input", "abs", "real")]
    return next((operand for operand in (*call.args, *named) if not isinstance(operand, ast.Starred)), None)


def other_arguments(call: ast.Call) -> list[Hole]:
    """All but the tensor, as they are written."""
    if any(keyword.arg in (None, "out") for keyword in call.keywords):
        raise Unsupported
    keywords = [Template(f"{each.arg}={{value}}", value=each.value) for each in call.keywords if each.arg != "input"]
    return [*call.args[1:], *keywords]


def by_matrices(call: ast.Call, name: str, operand: Pair) -> Template:
    """A call that gives both parts of a transform."""
    kind, options = name.rstrip("2n"), other_arguments(call)
    if name.endswith("2") and "dim" not in (bind(call, ["input", "s", "dim", "norm"]) or {}):
        options.append("dim=(-2, -1)")
    return _transform("_dft" if kind == name else "_dftn", kind, operand, options)


def _transform(helper: str, kind: str, operand: Pair, options: list[Hole]) -> Template:
    arguments = [f'"{kind}"', *("None" if part is None else part for part in operand), *options]
    return Template("{f}({arguments})", f=Helper("fourier", helper), arguments=arguments)


def shifted(call: ast.Call, name: str, part: Hole) -> Template:
    arguments = [part, *other_arguments(call)]
    if name.startswith("i"):
        arguments.append("inverse=True")
    return Template("{f}({arguments})", f=Helper("fourier", "_fftshift"), arguments=arguments)


def short_time_result(code: Code, call: ast.Call) -> ast.expr:
    """The `return_complex` of `stft`, without which the TorchScript exporter translates it."""
    if asked := (code.arguments(call, *_STFT) or {}).get("return_complex"):
        return asked
    raise Unsupported


def is_faster_by_matrices(code: Code, istft: ast.Call) -> bool:
    """Whether a run showed frames of a length at which a matrix product beats ONNX Runtime's DFT.

    It takes two thirds of the time at 1024, and a seventh at 1280. Short frames cost too little for the longer patch.
    """
    n_fft = (code.arguments(istft, *_ISTFT) or {}).get("n_fft")
    if n_fft is None:
        return False
    lengths = seen.values if (seen := code.seen(n_fft)) else [code.integer(n_fft)]
    return bool(lengths) and all(isinstance(length, int) and 64 < length < 2048 for length in lengths)


def overlap_added(arithmetic: Arithmetic, call: ast.Call, spectrum: Pair | Hole) -> Hole:
    """`istft`: each frame's inverse transform, windowed and added into place."""
    code = arithmetic.code
    given = {name: node for name, node in (code.arguments(call, *_ISTFT) or {}).items() if ast.unparse(node) != "None"}
    options = [node for name, node in given.items() if name != "input"]
    if "n_fft" not in given or getattr(given.get("return_complex"), "value", False) is not False:
        raise Unsupported
    if not all(map(code.is_pure, options)):
        raise Unsupported
    n_fft = given["n_fft"]
    norm = _chosen(given.get("normalized"), False, '"ortho"', "None")
    settings: list[Hole] = [n_fft, -2, *([] if norm == "None" else [norm])]
    # With the number of bins as a constant, so are the transform's matrices.
    bins = [] if "onesided" in given else [Template("bins={n} // 2 + 1", n=n_fft)]
    if isinstance(spectrum, Pair):
        inverse = Template("{both}[0]", both=_transform("_dft", "irfft", spectrum, [*settings, *bins]))
    else:
        inverse = Template("{torch}.fft.irfft({arguments})", arguments=[spectrum, *settings])
    frames = arithmetic.named(inverse, "frames")
    window: Hole = Template("{x}.new_ones({n})", x=frames, n=given.get("win_length", n_fft))
    if "window" in given:
        window = arithmetic.real(given["window"])  # it may read the spectrum, as in `window.to(z.real)`
    if "win_length" in given and not code.same_value(given["win_length"], n_fft):
        spare = Template("{n} - {m}", n=n_fft, m=given["win_length"])
        window = Template("{F}.pad({window}, ({spare} // 2, ({spare} + 1) // 2))", window=window, spare=spare)
    window = arithmetic.named(window, "window")
    holes: dict[str, Hole] = {"add": Helper("fourier", "_overlap_add"), "frames": frames, "window": window, "n": n_fft}
    holes["hop"] = given.get("hop_length") or Template("{n} // 4", n=n_fft)
    wave = arithmetic.named(Template("{add}({frames} * {window}[:, None], {n}, {hop})", **holes), "wave")
    squares = Template("{add}({window}[:, None].expand(-1, {frames}.size(-1)) ** 2, {n}, {hop})", **holes)
    signal = Template("{wave} / {weight}", wave=wave, weight=arithmetic.named(squares, "weight"))
    edge = _chosen(given.get("center"), True, Template("{n} // 2", n=n_fft), 0)
    if "length" in given:
        text = "{F}.pad({signal}, (0, {length}))[..., {edge} : {edge} + {length}]"
        return Template(text, signal=signal, edge=edge, length=given["length"])
    text = "{signal}" if edge == 0 else "{signal}[..., {edge} : {wave}.size(-1) - {edge}]"
    return Template(text, signal=signal, edge=edge, wave=wave)


def _chosen(flag: ast.expr | None, default: bool, if_true: Hole, if_false: Hole) -> Hole:
    if flag is None or isinstance(flag, ast.Constant):
        return if_true if (default if flag is None else flag.value) else if_false
    return Template("{a} if {flag} else {b}", a=if_true, flag=flag, b=if_false)
