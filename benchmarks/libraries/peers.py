"""Other ways to a graph of the same model. Both use the dynamo exporter, and neither changes the source."""

from __future__ import annotations

import importlib
import os
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

import architectures
import onnx_ir
from population import PACKAGES, Member, imported_packages

from pinned import fetch  # isort: skip


class Peer(NamedTuple):
    export: Callable[[Member], None]
    is_run: Callable[[Member, bool], bool]
    """Given whether the plain export is faulty."""


_PATCHED_SCRIPT = """\
import runpy
import torch.utils._cxx_pytree
from transformers.models.idefics import modeling_idefics as idefics

idefics.IdeficsEmbedding = idefics.IdeficsRotaryEmbedding  # which the patches import by its old name
from onnx_diagnostic.torch_export_patches import torch_export_patches

with torch_export_patches(patch_transformers={transformers}, patch_diffusers={diffusers}):
    runpy.run_path("export.py", run_name="__main__")
"""


def with_patches(member: Member) -> None:
    """In a new process, since torch must find optree when it is imported."""
    packages = ("onnx-diagnostic==0.9.3", "optree==0.20.0", "scipy==1.17.1", *PACKAGES["transformers"])
    path = os.pathsep.join(map(str, [imported_packages(), *map(fetch, packages)]))
    script = _PATCHED_SCRIPT.format(**{name: member.library == name for name in ("transformers", "diffusers")})
    environment = {**os.environ, "PYTHONPATH": path}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip()[-200:])


def by_transformers(member: Member) -> None:
    exporters = importlib.import_module("transformers.exporters")
    wrapped = architectures.build(member.name, member.example, member.shrunk)
    example = architectures.draw(architectures.blueprint(member.name).inputs, member.example)
    keywords = wrapped.call(lambda **given: [given], *example)
    model = exporters.OnnxExporter().export(wrapped.model, keywords, exporters.OnnxConfig(dynamic=True)).program
    # The judge knows the inputs by their places, and compares the first output.
    for given in model.graph.inputs:
        given.name = "xyz"[list(keywords).index(given.name)]
    del model.graph.outputs[1:]
    onnx_ir.save(model, "model.onnx")


PEERS = {
    "onnx-diagnostic": Peer(with_patches, lambda member, is_faulty: is_faulty),
    "transformers": Peer(by_transformers, lambda member, is_faulty: member.library == "transformers"),
}
