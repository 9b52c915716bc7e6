"""The frozen list of architectures, and the packages that they come from."""

from __future__ import annotations

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import quick_models

sys.path.append(str(Path(__file__).parents[1]))
from pinned import CACHE, TIMM, TORCHVISION

FROZEN = Path(__file__).with_name("population.jsonl")
PACKAGES = {
    "timm-0.6": ("timm==0.6.13",),
    "timm": (TIMM,),
    "smp": ("segmentation-models-pytorch==0.5.0", TIMM),
    "monai": ("monai==1.3.2",),
    "kornia": ("kornia==0.8.2",),
    "torchvision": (TORCHVISION,),
    "transformers": ("transformers==5.27.1",),
    "diffusers": ("diffusers==0.43.0",),
}
QUICK = "quick"
_IMPORTED = """einops==0.8.2 huggingface_hub==2.8.0 importlib_metadata kornia_rs regex requests safetensors==0.8.0
    tokenizers~=0.23.1 typer"""


@dataclass(frozen=True)
class Member:
    name: str
    """`library/model`."""
    shrunk: bool
    example: dict[str, int]
    dynamic: list[str]
    judged: list[dict[str, int]]
    """Sizes that the eager model takes, and at which rounding does not move its outputs."""
    set_aside: bool
    on_dynamo: bool

    @property
    def library(self) -> str:
        return self.name.partition("/")[0]


def packages_of(name: str) -> tuple[str, ...]:
    library, _, model = name.partition("/")
    return quick_models.PACKAGES[model] if library == QUICK else PACKAGES[library]


def members() -> list[Member]:
    rows = map(json.loads, FROZEN.read_text().splitlines())
    return [Member(**row) for row in rows if "left_out" not in row]


def imported_packages() -> Path:
    """A folder with what the libraries import and no model runs."""
    folder = CACHE / "imported-by-libraries"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        options = ["--quiet", "--upgrade", "--target", str(partial)]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *_IMPORTED.split()], check=True)
        partial.rename(folder)
    return folder
