"""Whether `exportable verify` confirms right exports of trained language models, whose inputs are related.

    python benchmarks/language_models.py [--keep FOLDER] [NAME ...]

The packages are pinned and fetched with pip, and the models come from the Hugging Face hub by name. This file is also
the export script. It prints Markdown, and fails unless all are confirmed.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PACKAGES = """transformers==4.57.6 huggingface_hub==0.36.2 tokenizers==0.22.2 regex==2026.12.23 requests==2.34.2
urllib3==2.8.1 certifi==2026.10.19.post1 charset-normalizer==3.5.3 optimum==2.1.0 optimum-onnx==0.1.0""".split()
DECODER, ENCODER = "distilbert/distilgpt2", "sentence-transformers/all-MiniLM-L6-v2"


def cached_decoder() -> None:
    """One step of distilgpt2 on dynamo, with the cache as inputs and a mask named `past + new`."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModelForCausalLM.from_pretrained(DECODER, attn_implementation="eager")

        def forward(self, ids: Any, mask: Any, past: Any) -> Any:
            result = self.model(ids, attention_mask=mask, past_key_values=DynamicCache.from_legacy_cache(past))
            return result.logits[:, -1], result.past_key_values.to_legacy_cache()

    step = Step().eval()
    texts = ["The quick brown fox jumps over the lazy dog", "She sold the old house by the sea today"]
    ids = AutoTokenizer.from_pretrained(DECODER)(texts, return_tensors="pt").input_ids
    with torch.no_grad():
        past = step.model(ids[:, :6]).past_key_values.to_legacy_cache()
    cached = {0: "batch", 2: "past"}
    shapes = ({0: "batch", 1: "new"}, {0: "batch", 1: "past + new"}, ((cached, cached),) * len(past))
    torch.onnx.export(step, (ids[:, 6:].clone(), torch.ones_like(ids), past), "step.onnx", dynamic_shapes=shapes)


def tokenized_encoder() -> None:
    """MiniLM on dynamo, called with a tokenizer's keywords, whose order is not the signature's."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    texts = ["A short sentence.", "A somewhat longer sentence, which pads the first."]
    keywords = dict(AutoTokenizer.from_pretrained(ENCODER)(texts, padding=True, return_tensors="pt"))
    shapes = {name: {0: "batch", 1: "tokens"} for name in keywords}
    model = AutoModel.from_pretrained(ENCODER).eval()
    torch.onnx.export(model, (), "encoder.onnx", kwargs=keywords, input_names=list(keywords), dynamic_shapes=shapes)


def optimum_decoder() -> None:
    """optimum's own export of a small, untrained Llama with a cache, with its validation and its later steps."""
    from optimum.exporters.onnx import onnx_export_from_model
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=500, num_hidden_layers=2, **sizes)).eval()
    onnx_export_from_model(model, "onnx", task="text-generation-with-past")


SCRIPTS = {"distilgpt2": cached_decoder, "minilm": tokenized_encoder, "optimum": optimum_decoder}


def verified(name: str, folder: Path) -> list[object]:
    from pinned import fetch

    packages, repository = folder / "site-packages", folder / name
    for requirement in PACKAGES if not packages.exists() else ():  # optimum's two share one folder
        shutil.copytree(fetch(requirement), packages, dirs_exist_ok=True)
    repository.mkdir(exist_ok=True)
    shutil.copyfile(__file__, repository / "export.py")
    flags = ["--script", f"export.py --export {name}", "--python", sys.executable, "--output-format", "json"]
    done = subprocess.run(
        [sys.executable, "-m", "exportable", "verify", "--no-cache", *flags],
        cwd=repository,
        env={**os.environ, "PYTHONPATH": str(packages), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    (folder / f"{name}.json").write_text(done.stdout)
    if done.returncode not in (0, 1):
        return [name, "error", "", "", done.stderr.strip().splitlines()[-1]]
    verification = json.loads(done.stdout)["verification"]
    exports = verification["exports"]
    right = sum(probe["outcome"] == "right" for export in exports for probe in export["probes"])
    faults = [fault["message"] for export in exports for fault in export["faults"]]
    outcome = "confirmed" if verification["confirmed"] else "no"
    return [name, outcome, exports[0]["exporter"], right, "; ".join(faults) or verification["verdict"]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"out of {', '.join(SCRIPTS)}")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work here, and leave each verdict's JSON")
    parser.add_argument("--export", choices=SCRIPTS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.export:
        SCRIPTS[arguments.export]()
        return 0
    if unknown := set(arguments.names) - set(SCRIPTS):
        parser.error(f"there is no model {min(unknown)}")
    print("| export | outcome | exporter | inputs that were right | verdict |\n" + "| --- " * 5 + "|")
    outcomes = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names or SCRIPTS:
            cells = verified(name, (arguments.keep or Path(scratch)).absolute())
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)
            outcomes.append(cells[1])
    return int(set(outcomes) != {"confirmed"})


if __name__ == "__main__":
    sys.exit(main())
