"""Time and memory of the swaps in ONNX Runtime at a realistic size, beside torch's own operator. One thread each.

python benchmarks/census/speed.py SPEED.json
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from sources import built, fixes, source_of

from exportable_rules.operators.table import elementwise
from samples import Sample, written

ROWS, MAPS, TOKENS = "floats(256, 1024)", "floats(1, 32, 128, 128)", "floats(512, 64)"
SQUARES = "definite(4096, 4, 4)"
EDGES = "floats(1000, 64), 0, whole(1000, 8000, 64), floats(8000, 64)"
CALLS = [
    *(
        (swap.operators.split()[0], f"({', '.join(['torch.rand(256, 1024)'] * len(swap.signature.parameters))},)")
        for swap in elementwise.SWAPS
        if swap.parameters in ("input", "input, other")
        and not (swap.when or swap.serves.startswith("not") or swap.rare)
    ),
    *(
        (name, f"({ROWS}, 1)")
        for name in "nansum nanmean count_nonzero median nanmedian cumprod cummax logcumsumexp".split()
    ),
    *((name, f"({ROWS},)") for name in "diff trapezoid histc cov corrcoef msort fliplr rot90 trace diag".split()),
    ("kthvalue", f"({ROWS}, 100)"),
    ("quantile", f"({ROWS}, 0.9, 1)"),
    ("mode", "(floats(64, 256).round(),)"),
    ("renorm", f"({ROWS}, 2, 0, 1.0)"),
    ("searchsorted", f"(floats(32).sort()[0], {ROWS})"),
    ("searchsorted", f"(floats(4096).sort()[0], {ROWS})"),
    ("isin", f"({ROWS}.round(), floats(32).round())"),
    ("bincount", "(whole(100, 100000),)"),
    ("unique_consecutive", "(whole(3, 100000),)"),
    ("cdist", f"({TOKENS}, {TOKENS}, 1.0)"),
    ("nn.functional.pdist", f"({TOKENS},)"),
    ("diag_embed", f"({TOKENS},)"),
    ("take_along_dim", f"({ROWS}, whole(1024, 256, 100), 1)"),
    ("slice_scatter", f"({ROWS}, floats(256, 512), 1, 0, 512)"),
    ("scatter_reduce", f"({EDGES}, 'mean', include_self=False)"),
    ("scatter_reduce", f"({EDGES}, 'amax', include_self=False)"),
    ("kron", "(floats(32, 32), floats(16, 16))"),
    ("nn.functional.bilinear", f"({TOKENS}, {TOKENS}, floats(32, 64, 64))"),
    ("nn.functional.rms_norm", f"({ROWS}, (1024,))"),
    *((name, f"({SQUARES},)") for name in "linalg.inv linalg.cholesky linalg.qr matrix_exp".split()),
    ("linalg.solve_triangular", "(definite(64, 64, 64), floats(64, 64, 64), upper=False)"),
    ("nn.functional.interpolate", f"({MAPS}, (56, 56), mode='bilinear', antialias=True)"),
    ("nn.functional.interpolate", "(floats(1, 3, 1080, 1920), (224, 224), mode='bicubic', antialias=True)"),
    ("nn.functional.interpolate", f"({MAPS}, scale_factor=2.0, mode='nearest-exact')"),
    ("nn.functional.affine_grid", "(floats(4, 2, 3), (4, 3, 256, 256), align_corners=False)"),
    ("nn.functional.grid_sample", "(floats(1, 8, 32, 32, 32), floats(1, 32, 32, 32, 3), align_corners=False)"),
    ("nn.functional.fold", "(floats(1, 288, 4096), (64, 64), 3, padding=1)"),
    ("nn.functional.fold", "(floats(1, 768, 196), (224, 224), 16, stride=16)"),
    ("nn.functional.max_unpool2d", f"(*torch.nn.functional.max_pool2d({MAPS}, 2, return_indices=True), 2)"),
    ("nn.functional.avg_pool2d", f"({MAPS}, 3, 2, divisor_override=1)"),
    ("nn.functional.channel_shuffle", f"({MAPS}, 4)"),
]


def milliseconds(work: Callable[[], Any]) -> float:
    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return 1000 * min(once() for _ in range(3))


def measure(name: str, sample: Sample) -> dict[str, Any]:
    opset = 18 if name == "scatter_reduce" else 17
    (finding, source), *_ = fixes(source_of(name, sample), sample, "torchscript", opset, "it failed")
    names = [f"x{index}" for index in range(len(sample.tensors))]
    with tempfile.TemporaryDirectory() as folder:
        path, options = f"{folder}/model.onnx", onnxruntime.SessionOptions()
        # Dynamic axes keep the exporter from folding the work away.
        axes = {each: list(range(x.dim())) for each, x in zip(names, sample.tensors, strict=True)}
        model = built(source, sample)
        torch.onnx.export(
            model, tuple(sample.tensors), path, dynamo=False, opset_version=opset, input_names=names, dynamic_axes=axes
        )
        options.intra_op_num_threads = 1
        feed = {each: tensor.numpy() for each, tensor in zip(names, sample.tensors, strict=True)}
        graph = milliseconds(partial(onnxruntime.InferenceSession(path, options).run, None, feed))
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = onnxruntime.InferenceSession(path, options)
        session.run(None, feed)
        events = json.loads(Path(session.end_profiling()).read_text())
    largest = max(int(event.get("args", {}).get("output_size", 0)) for event in events)
    own = max(each.nbytes for each in (*sample.tensors, *sample(*sample.tensors)))
    return {
        "call": f"{name.replace('nn.functional', 'F')}{sample}".replace("float32", ""),
        "torch": milliseconds(lambda: sample(*sample.tensors)),
        "graph": graph,
        "memory": largest / own,
        "warned": "; " in finding.fix.title,
    }


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    rows = []
    for name, call in CALLS:
        try:
            rows.append(measure(name, written(name, [call], dynamic=False)[0]))
        except Exception as error:
            print(f"{name} could not be measured: {error!r:.300}", flush=True)
        Path(sys.argv[1]).write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
