"""Other ways to a graph of the same model. Both use the dynamo exporter, and neither changes the source."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import NamedTuple

import architectures
import onnx_ir
from population import PACKAGES, Member
from repository import run_script

from pinned import fetch  # isort: skip


class Peer(NamedTuple):
    export: Callable[[Member], None]
    is_run: Callable[[Member, bool], bool]
    """Given whether the plain export is faulty."""


def with_patches(member: Member) -> None:
    packages = ("onnx-diagnostic==0.9.3", "optree==0.20.0", "scipy==1.17.1", *PACKAGES["transformers"])
    sys.path += [str(fetch(package)) for package in packages]
    # Its import asks for a class that this transformers has renamed.
    idefics = importlib.import_module("transformers.models.idefics.modeling_idefics")
    idefics.IdeficsEmbedding = idefics.IdeficsRotaryEmbedding
    patches = importlib.import_module("onnx_diagnostic.torch_export_patches").torch_export_patches
    with patches(patch_transformers=member.library == "transformers", patch_diffusers=member.library == "diffusers"):
        run_script()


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
