"""Records what timm's and torchvision's models do, for `corpus.py`, from whichever copies are first on the path."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import timm
import torch
import torchvision

MOST_WEIGHTS = 32_000_000
TORCHVISION = """resnet18 mobilenet_v2 mobilenet_v3_small shufflenet_v2_x0_5 squeezenet1_1 efficientnet_b0 mnasnet0_5
    regnet_y_400mf densenet121 googlenet convnext_tiny swin_t swin_v2_t maxvit_t"""
DETECTORS = "ssdlite320_mobilenet_v3_large fasterrcnn_mobilenet_v3_large_320_fpn lraspp_mobilenet_v3_large"


def weights_of(name: str) -> int:
    with contextlib.suppress(Exception), torch.device("meta"):
        return sum(weight.numel() for weight in timm.create_model(name).parameters())
    return sys.maxsize


def models() -> Iterator[tuple[str, Callable[[], torch.nn.Module]]]:
    """A small model of each of timm's families, and some of torchvision's."""
    for family in timm.list_modules():
        names = timm.list_models(module=family)
        words = ("test", "atto", "pico", "nano", "xxs", "tiny", "xs", "small", "0", "1", "")
        likely = dict.fromkeys(name for word in words for name in names if word in name)
        if name := next((name for name in list(likely)[:4] if weights_of(name) < MOST_WEIGHTS), None):
            yield name, lambda name=name: timm.create_model(name)
    for name in TORCHVISION.split():
        yield f"torchvision.{name}", lambda name=name: torchvision.models.get_model(name)
    for name in DETECTORS.split():
        yield f"torchvision.{name}", lambda name=name: torchvision.models.get_model(name, weights_backbone=None)


def succeeds(convert: Callable[[torch.nn.Module], object], model: torch.nn.Module) -> bool:
    with contextlib.suppress(Exception):
        return convert(model) is not None
    return False


def outputs(model: torch.nn.Module, x: torch.Tensor) -> list[torch.Tensor]:
    with torch.no_grad():
        return torch.utils._pytree.tree_leaves(model(x))


def as_exported(plain: Callable[[], bool]) -> Callable[[], bool]:
    """True for the guard that fixes add. torch's own callers count on a tracer being there."""
    return lambda: sys._getframe(1).f_code.co_name.startswith("_exporting") or plain()


def behaviour(build: Callable[[], torch.nn.Module]) -> dict[str, object]:
    torch.manual_seed(0)
    model = build().eval()
    weights = {name: float(weight.double().sum()) for name, weight in model.state_dict().items()}
    with torch.no_grad():
        for weight in model.parameters():  # a layer that starts at zero would hide a change
            if weight.abs().max() < 1e-3:
                weight.normal_(std=0.05)
    x = torch.rand(1, *getattr(model, "default_cfg", {}).get("input_size", (3, 224, 224)))
    plain = outputs(model, x)
    with mock.patch("torch.onnx.is_in_onnx_export", as_exported(torch.onnx.is_in_onnx_export)):
        guarded = outputs(model, x)
    files = {sys.modules[type(module).__module__].__file__ for module in model.modules()}
    return {
        "weights": weights,
        "outputs": plain,
        "guarded": guarded,
        "scripts": succeeds(torch.jit.script, model),
        "traces": succeeds(torch.fx.symbolic_trace, model),
        "edited": any(b"exportable" in Path(file).read_bytes() for file in files if file),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.save({name: behaviour(build) for name, build in models()}, sys.argv[1])
