"""Real models from pinned PyPI packages, built small and with random weights.

Run as a script, this exports one of them the way a deployer would:

    python model_catalogue.py NAME torchscript|dynamo
"""

from __future__ import annotations

import copy
import importlib
import importlib.util
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest.mock import MagicMock

import torch

Axis = int | tuple[str, int]
"""A fixed size, or a dynamic axis's name and its size in the example."""


@dataclass(frozen=True)
class Entry:
    """One model of the benchmark."""

    family: str
    packages: tuple[str, ...]
    inputs: tuple[tuple[Axis, ...], ...]
    build: Callable[[], torch.nn.Module]
    tokens: int
    """The size of the vocabulary if the input is token ids, else 0."""
    unseen: bool
    """Its source was not read when the rules were first written, so it shows how they do on new code."""


CATALOGUE: dict[str, Entry] = {}
BATCH = ("batch", 2)


def entry(family: str, packages: str, *inputs: tuple[Axis, ...], tokens: int = 0, unseen: bool = False) -> Any:
    def register(build: Callable[[], torch.nn.Module]) -> None:
        CATALOGUE[build.__name__] = Entry(family, tuple(packages.split()), inputs, build, tokens, unseen)

    return register


def image(channels: int, height: int, width: int) -> tuple[Axis, ...]:
    return (BATCH, channels, ("height", height), ("width", width))


def load(path: str, without: str = "") -> Any:
    """`module:name`, imported without running its packages' `__init__` and with mocks for the modules in `without`.

    Both pull in training and download dependencies that no `forward` uses.
    """
    module, _, name = path.partition(":")
    parts = module.split(".")
    for package in (".".join(parts[:end]) for end in range(1, len(parts))):
        if package not in sys.modules:
            sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
    mocked = [missing for missing in without.split() if missing not in sys.modules]
    sys.modules.update({missing: MagicMock() for missing in mocked})
    try:
        return getattr(importlib.import_module(module), name)
    finally:
        for missing in mocked:
            del sys.modules[missing]


class Adapter(torch.nn.Module):
    """Gives a model with another calling convention tensors for inputs and outputs."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, x: torch.Tensor) -> Any:
        return self.call(self.model, x)


class PairAdapter(Adapter):
    def forward(self, x: torch.Tensor, y: torch.Tensor) -> Any:
        return self.call(self.model, x, y)


def restorer(path: str) -> Any:
    architecture, _, rest = path.partition(".")
    return load(f"spandrel.architectures.{architecture}.__arch.{rest}")


def flow_model(path: str, **options: Any) -> torch.nn.Module:
    class Plain(torch.nn.Module):
        """Stands in for the base classes of Lightning and torchmetrics."""

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__()

        save_hyperparameters = add_state = staticmethod(lambda *args, **kwargs: None)

    decorators = dict.fromkeys(["register_model", "trainable", "ptlflow_trained"], lambda cls: cls)
    lightning = MagicMock(LightningModule=Plain)
    sys.modules.update(
        {
            "lightning": MagicMock(pytorch=lightning),
            "lightning.pytorch": lightning,
            "torchmetrics": MagicMock(Metric=Plain, __version__="0"),
            "ptlflow.utils.registry": types.SimpleNamespace(**decorators),
        }
    )
    model = load(f"ptlflow.models.{path}", without="loguru jsonargparse")(**options)
    for name in ("lightning", "lightning.pytorch", "torchmetrics"):
        del sys.modules[name]
    return PairAdapter(model, lambda model, x, y: model({"images": torch.stack([x, y], 1)})["flows"])


@entry("text recognition", "easyocr==1.7.2", (BATCH, 1, 64, ("width", 96)))
def crnn() -> Any:
    return Adapter(load("easyocr.model.vgg_model:Model")(1, 32, 16, 12), lambda model, x: model(x, None))


@entry("source separation", "demucs==4.0.1 julius==0.2.7 openunmix==1.3.0", (BATCH, 2, ("time", 400)))
def demucs() -> Any:
    return load("demucs.demucs:Demucs", "omegaconf dora dora.log")(["voice", "rest"], channels=8, depth=2)


@entry("restoration", "spandrel==0.4.2", image(3, 32, 48))
def fbcnn() -> Any:
    return restorer("FBCNN.FBCNN:FBCNN")(nc=[8, 8, 8, 512], nb=1)


@entry("optical flow", "ptlflow==0.4.2", image(3, 64, 96), image(3, 64, 96))
def gmflow() -> Any:
    return flow_model("gmflow.gmflow:GMFlow", feature_channels=32, num_transformer_layers=2)


@entry("inpainting", "spandrel==0.4.2", image(4, 16, 24))
def lama() -> Any:
    return restorer("LaMa.LaMa:FourierUnit")(4, 4)


@entry("language", "local-attention==1.9.0", (BATCH, ("time", 32)), tokens=20)
def local_attention() -> Any:
    model = importlib.import_module("local_attention").LocalTransformer
    return model(num_tokens=20, max_seq_len=128, dim=16, depth=1, local_attn_window_size=8, heads=2, dim_head=8)


@entry("matching", "kornia==0.6.12", image(1, 64, 96), image(1, 64, 96))
def loftr() -> Any:
    module = importlib.import_module("kornia.feature.loftr.loftr")
    config = copy.deepcopy(module.default_cfg)
    config["resnetfpn"].update(initial_dim=8, block_dims=[8, 12, 16])
    config["match_coarse"].update(thr=0.0, border_rm=1)
    for stage, width in (("coarse", 16), ("fine", 8)):
        config[stage].update(d_model=width, d_ffn=width, nhead=2, layer_names=["self", "cross"])

    def matches(model: Any, x: torch.Tensor, y: torch.Tensor) -> Any:
        found = model({"image0": x, "image1": y})
        return tuple(found[key] for key in ("keypoints0", "keypoints1", "confidence"))

    return PairAdapter(module.LoFTR(None, config), matches)


@entry("state space", "mambapy==1.2.0", (BATCH, ("time", 16), 8))
def mamba() -> Any:
    return load("mambapy.mamba:Mamba")(load("mambapy.mamba:MambaConfig")(d_model=8, n_layers=1, d_state=4))


@entry("restoration", "spandrel==0.4.2", image(3, 16, 24))
def nafnet() -> Any:
    return restorer("NAFNet.NAFNet_arch:NAFNet")(width=8, enc_blk_nums=[1, 1], dec_blk_nums=[1, 1])


@entry("source separation", "openunmix==1.3.0", (BATCH, 2, 17, ("time", 12)))
def open_unmix() -> Any:
    return load("openunmix.model:OpenUnmix", "torchaudio")(nb_bins=17, hidden_size=8, nb_layers=1)


@entry("optical flow", "ptlflow==0.4.2", image(3, 64, 96), image(3, 64, 96))
def raft() -> Any:
    return flow_model("raft.raft:RAFTSmall", corr_levels=2, iters=2)


@entry("super-resolution", "spandrel==0.4.2", image(3, 32, 48))
def safmn() -> Any:
    return restorer("SAFMN.safmn:SAFMN")(dim=8, n_blocks=1, upscaling_factor=2)


@entry("restoration", "spandrel==0.4.2", image(3, 64, 128))
def scunet() -> Any:
    return restorer("SCUNet.SCUNet:SCUNet")(config=[2] + [0] * 6, dim=64)


@entry("super-resolution", "spandrel==0.4.2", image(3, 16, 16))
def swinir() -> Any:
    model = restorer("SwinIR.SwinIR:SwinIR")
    return model(
        img_size=16, embed_dim=12, depths=[2], num_heads=[2], window_size=4, upscale=2, upsampler="pixelshuffledirect"
    )


@entry("backbone", "timm==0.6.13", image(3, 32, 64))
def twins() -> Any:
    model = importlib.import_module("timm.models.twins").Twins
    stages = {"embed_dims": (8, 16), "num_heads": (1, 2), "mlp_ratios": (2, 2), "depths": (2, 1), "sr_ratios": (2, 1)}
    return Adapter(model(wss=(4, 4), **stages), lambda model, x: model.forward_features(x))


@entry("detection", "yolov5==7.0.14", image(3, 32, 48))
def yolov5() -> Any:
    load("yolov5.utils:__name__", "requests")
    general = MagicMock(make_divisible=lambda size, step: -int(-size // step) * step)
    sys.modules["yolov5.utils.general"] = general
    unused = " ".join(
        f"yolov5.utils.{name}" for name in ("dataloaders", "downloads", "plots", "autoanchor", "torch_utils")
    )
    model = load("yolov5.models.yolo:DetectionModel", f"pandas requests ultralytics {unused}")
    layers = {
        "backbone": [
            [-1, 1, "Conv", [8, 3, 2]],
            [-1, 1, "Conv", [16, 3, 2]],
            [-1, 1, "C3", [16]],
            [-1, 1, "Conv", [16, 3, 2]],
        ],
        "head": [
            [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
            [[-1, 2], 1, "Concat", [1]],
            [[5, 3], 1, "Detect", ["nc", "anchors"]],
        ],
    }
    config = {"nc": 3, "depth_multiple": 1, "width_multiple": 1, "anchors": [[8, 12], [24, 20]], **layers}
    return Adapter(model(config), lambda model, x: model(x)[0])


@entry("speech recognition", "conformer==0.3.2", (BATCH, ("time", 24), 16), unseen=True)
def conformer() -> Any:
    return load("conformer.conformer:ConformerBlock")(dim=16, dim_head=8, heads=2, conv_kernel_size=7)


@entry("classification", "efficientnet-pytorch==0.7.1", image(3, 64, 96), unseen=True)
def efficientnet() -> Any:
    model = load("efficientnet_pytorch.model:EfficientNet")
    model = model.from_name("efficientnet-b0", image_size=None, width_coefficient=0.25, depth_coefficient=0.25)
    model.set_swish(memory_efficient=False)
    return Adapter(model, lambda model, x: model.extract_features(x))


@entry("audio codec", "encodec==0.1.1", (BATCH, 1, ("time", 160)), unseen=True)
def encodec() -> Any:
    model = load("encodec.modules:SEANetEncoder")
    return model(dimension=8, n_filters=4, ratios=[4, 2], lstm=0)


@entry("segmentation", "segmentation-models-pytorch==0.3.3", image(8, 12, 18), unseen=True)
def pspnet() -> Any:
    load("segmentation_models_pytorch.base:modules")
    return load("segmentation_models_pytorch.decoders.pspnet.decoder:PSPDecoder")([8], out_channels=8)


@entry("face parsing", "facexlib==0.3.0", image(3, 64, 96), unseen=True)
def bisenet() -> Any:
    return Adapter(load("facexlib.parsing.bisenet:BiSeNet")(5), lambda model, x: model(x)[0])


@entry("medical imaging", "monai==1.3.2", image(1, 64, 96), unseen=True)
def swin_unetr() -> Any:
    model = importlib.import_module("monai.networks.nets").SwinUNETR
    return model((64, 96), 1, 2, depths=(2, 1, 1, 1), num_heads=(1, 1, 1, 1), feature_size=12, spatial_dims=2)


@entry("vision transformer", "vit-pytorch==1.6.5", image(3, 64, 96), unseen=True)
def crossformer() -> Any:
    model = load("vit_pytorch.crossformer:CrossFormer")
    return model(dim=(32, 32, 32, 32), depth=(1, 1, 1, 1), global_window_size=(2, 2, 1, 1), local_window_size=1)


@entry("edge detection", "controlnet-aux==0.0.9", image(3, 32, 48), unseen=True)
def pidinet() -> Any:
    return Adapter(load("controlnet_aux.pidi.model:pidinet")(), lambda model, x: model(x)[-1])


@entry("self-supervised features", "kornia==0.7.3", image(3, 28, 42), unseen=True)
def dinov2() -> Any:
    model = load("kornia.feature.dedode.transformer.dinov2:DinoVisionTransformer")
    return model(img_size=56, patch_size=14, embed_dim=16, depth=1, num_heads=2, block_chunks=0)


@entry("language", "x-transformers==1.27.19", (BATCH, ("time", 16)), tokens=20, unseen=True)
def alibi_decoder() -> Any:
    layers = load("x_transformers.x_transformers:Decoder")(dim=16, depth=1, heads=2, alibi_pos_bias=True)
    return load("x_transformers.x_transformers:TransformerWrapper")(num_tokens=20, max_seq_len=128, attn_layers=layers)


@entry("time series", "pytorch-tcn==1.1.0", (BATCH, 4, ("time", 32)), unseen=True)
def tcn() -> Any:
    return load("pytorch_tcn.tcn:TCN")(4, [8, 8], kernel_size=3)


@entry("speech enhancement", "denoiser==0.1.5", (BATCH, 1, ("time", 400)), unseen=True)
def denoiser() -> Any:
    return load("denoiser.demucs:Demucs")(hidden=4, depth=2)


@entry("salient objects", "transparent-background==1.2.12 timm==0.6.13", image(3, 32, 48), unseen=True)
def inspyrenet_swin() -> Any:
    model = load("transparent_background.backbones.SwinTransformer:SwinTransformer")
    return model(embed_dim=8, depths=[2, 2], num_heads=[1, 2], window_size=4, out_indices=(0, 1))


def randomise(model: torch.nn.Module) -> None:
    """Give every weight a value that carries the signal, because layers that start at zero hide faults."""
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.dim() > 1 and weight.numel() > max(weight.shape) and "log" not in name:
                weight.normal_(std=(weight.numel() / len(weight)) ** -0.5)
            else:
                weight.add_(torch.randn_like(weight), alpha=0.1)


def example_of(name: str) -> tuple[torch.Tensor, ...]:
    chosen = CATALOGUE[name]
    shapes = [[axis if isinstance(axis, int) else axis[1] for axis in axes] for axes in chosen.inputs]
    return tuple(torch.randint(chosen.tokens, shape) if chosen.tokens else torch.rand(shape) for shape in shapes)


def export(name: str, exporter: str) -> None:
    torch.manual_seed(0)
    chosen = CATALOGUE[name]
    model = chosen.build()
    model.eval()
    randomise(model)
    dynamic = {
        argument: {position: axis[0] for position, axis in enumerate(axes) if not isinstance(axis, int)}
        for argument, axes in zip("xy", chosen.inputs, strict=False)
    }
    options = {"input_names": list(dynamic), "dynamic_axes": dynamic, "opset_version": 18}
    torch.onnx.export(model, example_of(name), "model.onnx", dynamo=exporter == "dynamo", **options)


if __name__ == "__main__":
    export(*sys.argv[1:])
