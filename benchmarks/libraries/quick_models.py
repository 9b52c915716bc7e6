"""The quick subset: 16 published models, each from a package of its own. The rules were developed on them.

This file is copied beside the export script, with architectures.py.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import Any
from unittest.mock import MagicMock

import torch
from architectures import TOKENS, Blueprint, Call, image, loftr

BLUEPRINTS: dict[str, Blueprint] = {}
PACKAGES: dict[str, tuple[str, ...]] = {}


def entry(packages: str, inputs: str, **sizes: int) -> Callable[[Callable[[], Any]], None]:
    def register(build: Callable[[], torch.nn.Module]) -> None:
        BLUEPRINTS[build.__name__] = Blueprint(build, inputs, (sizes,))
        PACKAGES[build.__name__] = tuple(packages.split())

    return register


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
    model = load(f"ptlflow.models.{path}", without="cv2 loguru jsonargparse scipy scipy.interpolate")(**options)
    for name in ("lightning", "lightning.pytorch", "torchmetrics"):
        del sys.modules[name]
    return Call(model, lambda model, x, y: model({"images": torch.stack([x, y], 1)})["flows"])


@entry("easyocr==1.7.2", "float[batch,1,64,width]", width=96)
def crnn() -> Any:
    return Call(load("easyocr.model.vgg_model:Model")(1, 32, 16, 12), lambda model, x: model(x, None))


@entry("demucs==4.0.1 julius==0.2.7 openunmix==1.3.0", "float[batch,2,time]", time=400)
def demucs() -> Any:
    return load("demucs.demucs:Demucs", "omegaconf dora dora.log")(["voice", "rest"], channels=8, depth=2)


@entry("spandrel==0.4.2", image(), height=32, width=48)
def fbcnn() -> Any:
    return restorer("FBCNN.FBCNN:FBCNN")(nc=[8, 8, 8, 512], nb=1)


@entry("ptlflow==0.4.2", f"{image()} {image()}", height=64, width=96)
def gmflow() -> Any:
    return flow_model("gmflow.gmflow:GMFlow", feature_channels=32, num_transformer_layers=2)


@entry("spandrel==0.4.2", image(4), height=16, width=24)
def lama() -> Any:
    return restorer("LaMa.LaMa:FourierUnit")(4, 4)


@entry("local-attention==1.9.0", "ids[batch,time]", time=32)
def local_attention() -> Any:
    model = importlib.import_module("local_attention").LocalTransformer
    return model(num_tokens=TOKENS, max_seq_len=128, dim=16, depth=1, local_attn_window_size=8, heads=2, dim_head=8)


entry("kornia==0.6.12", f"{image(1)} {image(1)}")(loftr)


@entry("mambapy==1.2.0", "float[batch,time,8]", time=16)
def mamba() -> Any:
    return load("mambapy.mamba:Mamba")(load("mambapy.mamba:MambaConfig")(d_model=8, n_layers=1, d_state=4))


@entry("spandrel==0.4.2", image(), height=16, width=24)
def nafnet() -> Any:
    return restorer("NAFNet.NAFNet_arch:NAFNet")(width=8, enc_blk_nums=[1, 1], dec_blk_nums=[1, 1])


@entry("openunmix==1.3.0", "float[batch,2,17,time]", time=12)
def open_unmix() -> Any:
    return load("openunmix.model:OpenUnmix", "torchaudio")(nb_bins=17, hidden_size=8, nb_layers=1)


@entry("ptlflow==0.4.2", f"{image()} {image()}", height=64, width=96)
def raft() -> Any:
    return flow_model("raft.raft:RAFTSmall", corr_levels=2, iters=2)


@entry("spandrel==0.4.2", image(), height=32, width=48)
def safmn() -> Any:
    return restorer("SAFMN.safmn:SAFMN")(dim=8, n_blocks=1, upscaling_factor=2)


@entry("spandrel==0.4.2", image(), height=64, width=128)
def scunet() -> Any:
    return restorer("SCUNet.SCUNet:SCUNet")(config=[2] + [0] * 6, dim=64)


@entry("spandrel==0.4.2", image(), height=16, width=16)
def swinir() -> Any:
    model = restorer("SwinIR.SwinIR:SwinIR")
    return model(
        img_size=16, embed_dim=12, depths=[2], num_heads=[2], window_size=4, upscale=2, upsampler="pixelshuffledirect"
    )


@entry("timm==0.6.13", image(), height=32, width=64)
def twins() -> Any:
    model = importlib.import_module("timm.models.twins").Twins
    stages = {"embed_dims": (8, 16), "num_heads": (1, 2), "mlp_ratios": (2, 2), "depths": (2, 1), "sr_ratios": (2, 1)}
    return Call(model(wss=(4, 4), **stages), lambda model, x: model.forward_features(x))


@entry("yolov5==7.0.14", image(), height=32, width=48)
def yolov5() -> Any:
    load("yolov5.utils:__name__", "requests")
    general = MagicMock(make_divisible=lambda size, step: -int(-size // step) * step)
    sys.modules["yolov5.utils.general"] = general
    unused = " ".join(
        f"yolov5.utils.{name}" for name in ("dataloaders", "downloads", "plots", "autoanchor", "torch_utils")
    )
    model = load("yolov5.models.yolo:DetectionModel", f"cv2 pandas requests ultralytics {unused}")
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
    return Call(model(config), lambda model, x: model(x)[0])
