"""How each architecture is built: small, with redrawn weights, and with tensors for inputs and outputs.

This file is copied beside the export script, so it imports nothing of the benchmark.
"""

from __future__ import annotations

import copy
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

TOKENS = 50


@dataclass(frozen=True)
class Blueprint:
    build: Callable[[], nn.Module]
    inputs: str
    """Such as `ids[batch,time] mask[batch,time]`. The kinds are float, ids and mask; a named axis may be dynamic."""
    sizes: tuple[Mapping[str, int], ...] = ()
    """Example sizes to try before the usual ones."""


class Call(nn.Module):
    """Gives a model with another calling convention tensors for inputs and outputs."""

    def __init__(self, model: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, x: torch.Tensor, y: Any = None, z: Any = None) -> Any:
        return self.call(self.model, *(each for each in (x, y, z) if each is not None))


def image(channels: int = 3) -> str:
    return f"float[batch,{channels},height,width]"


def built(path: str, *args: Any, call: Callable[..., Any] | None = None, **options: Any) -> Callable[[], nn.Module]:
    def build() -> nn.Module:
        module, _, name = path.rpartition(".")
        model = getattr(importlib.import_module(module), name)(*args, **options)
        return Call(model, call) if call else model

    return build


def timm(name: str) -> Blueprint:
    native = ({"height": side, "width": side} for side in (128, 160, 192, 224, 240, 256, 288, 336, 384, 448))
    return Blueprint(built("timm.create_model", name, num_classes=10), image(), ({}, *native))


def smp(name: str) -> Blueprint:
    encoder = {"encoder_name": "tu-test_vit" if name == "DPT" else "resnet18", "encoder_weights": None, "classes": 3}
    sizes = ({"height": 96, "width": 128}, {"height": 128, "width": 160})
    if name == "DPT":
        encoder.update(dynamic_img_size=True, decoder_readout="ignore", decoder_intermediate_channels=(16,) * 4)
    return Blueprint(built(f"segmentation_models_pytorch.{name}", **encoder), image(), sizes)


def monai() -> dict[str, Blueprint]:
    def net(name: str, *args: Any, inputs: str = image(1), side: int = 0, **options: Any) -> tuple[str, Blueprint]:
        sizes = ({"height": side, "width": side, "depth": side},) if side else ()
        return name, Blueprint(built(f"monai.networks.nets.{name}", *args, **options), inputs, sizes)

    ladder, volume = ((4, 8, 16), (2, 2)), "float[batch,1,depth,height,width]"
    vit = {"hidden_size": 32, "mlp_dim": 32, "num_heads": 2, "spatial_dims": 2}
    return dict(
        [
            net("AHNet", (1, 1, 1, 1), 2, 1, 2, 1),
            net("AttentionUnet", 2, 1, 2, *ladder),
            net("AutoEncoder", 2, 1, 1, *ladder[:1], (2, 2, 2)),
            net("BasicUNet", 2, 1, 2, (4,) * 6),
            net("BasicUNetPlusPlus", 2, 1, 2, (4,) * 6),
            net("Classifier", (1, 32, 32), 3, (4, 8), (2, 2), side=32),
            net("DAF3D", 1, 1, inputs=volume, side=16),
            net("DenseNet", 2, 1, 3, 8, 4, (2, 2)),
            net("DynUNet", 2, 1, 2, [3, 3, 3], [1, 2, 2], [2, 2], filters=[4, 8, 16]),
            net("EfficientNetBN", "efficientnet-b0", False, spatial_dims=2, in_channels=1, num_classes=3),
            net("FlexibleUNet", 1, 2, "resnet10", decoder_channels=(8,) * 5, spatial_dims=2),
            net("FullyConnectedNet", 8, 3, (8, 8), inputs="float[batch,8]"),
            net("Generator", (8,), (4, 4, 4), (4, 1), (2, 2), inputs="float[batch,8]"),
            net("GlobalNet", [32, 32], 2, 1, 4, 2, side=32),
            net("HighResNet", 2, 1, 2),
            net("HoVerNet", inputs=image(), side=256, call=lambda model, x: tuple(model(x).values())),
            net("LocalNet", 2, 1, 4, (0, 1)),
            net("MILModel", 3, "att", False, "resnet18", inputs="float[batch,time,3,height,width]", side=32),
            net("Quicknat", 3, 1, 4),
            net("RegUNet", 2, 1, 4, 2),
            net("ResNet", "basic", [1, 1, 1, 1], [4, 8, 8, 8], 2, 1, shortcut_type="A"),
            net("SENet", 2, 1, "se_resnet_bottleneck", (1, 1, 1, 1), 1, 16, input_3x3=False, num_classes=3),
            net("SegResNet", 2, 8, 1, 2, blocks_down=(1, 1, 1), blocks_up=(1, 1)),
            net("SegResNetDS", 2, 8, 1, 2, blocks_down=(1, 1, 1)),
            net("SwinUNETR", (64, 96), 1, 2, (2, 1, 1, 1), (1, 1, 1, 1), 12, spatial_dims=2),
            net("UNETR", 1, 2, 32, 4, side=32, **vit),
            net("UNet", 2, 1, 2, *ladder, num_res_units=1),
            net("VNet", 2, 1, 2, dropout_dim=2),
            net("VarAutoEncoder", 2, (1, 32, 32), 1, 4, (4, 8), (2, 2), side=32),
            net("ViT", 1, 32, 8, num_layers=2, side=32, call=lambda model, x: model(x)[0], **vit),
            net("ViTAutoEnc", 1, 32, 16, num_layers=2, side=32, call=lambda model, x: model(x)[0], **vit),
            net("VoxelMorph", spatial_dims=2, inputs=f"{image(1)} {image(1)}"),
        ]
    )


def loftr() -> nn.Module:
    def matches(model: Any, x: torch.Tensor, y: torch.Tensor) -> Any:
        found = model({"image0": x, "image1": y})
        return found["keypoints0"], found["keypoints1"], found["confidence"]

    module = importlib.import_module("kornia.feature.loftr.loftr")
    config = copy.deepcopy(module.default_cfg)
    config["resnetfpn"].update(initial_dim=8, block_dims=[8, 12, 16])
    config["match_coarse"].update(thr=0.0, border_rm=1)
    for stage, width in (("coarse", 16), ("fine", 8)):
        config[stage].update(d_model=width, d_ffn=width, nhead=2, layer_names=["self", "cross"])
    return Call(module.LoFTR(None, config), matches)


def kornia() -> dict[str, Blueprint]:
    def of(path: str, *args: Any, inputs: str = image(1), **options: Any) -> tuple[str, Blueprint]:
        return path.rpartition(".")[2], Blueprint(built(f"kornia.{path}", *args, **options), inputs)

    patches, pyramid = "float[batch,1,32,32]", "float[batch,1,5,height,width]"
    on_patches = """HardNet HardNet8 HyNet SOSNet TFeat OriNet PatchDominantGradientOrientation"""
    on_images = "BlobDoGSingle BlobHessian CornerGFTT DenseSIFTDescriptor KeyNet"
    return dict(
        [
            *(of(f"feature.{name}", inputs=patches) for name in on_patches.split()),
            *(of(f"feature.{name}") for name in on_images.split()),
            of("feature.BlobDoG", inputs=pyramid),
            of("feature.CornerHarris", 0.04),
            of("feature.DISK", 8, inputs=image(), call=lambda model, x: model.heatmap_and_dense_descriptors(x)),
            of("feature.DescriptorMatcher", "snn", 0.95, inputs="float[height,8] float[width,8]"),
            of("feature.PatchAffineShapeEstimator", 32, inputs=patches),
            of("feature.SIFTDescriptor", 32, inputs=patches),
            of("feature.ScaleSpaceDetector", 8),
            ("LoFTR", Blueprint(loftr, f"{image(1)} {image(1)}")),
            of("geometry.Affine", torch.tensor([20.0]), torch.tensor([[2.0, 3.0]])),
            of("geometry.ConvQuadInterp3d", inputs=pyramid),
            of("geometry.ConvSoftArgmax2d"),
            of("geometry.ConvSoftArgmax3d", inputs=pyramid),
            of("geometry.HomographyWarper", 24, 32, inputs=f"{image(1)} float[batch,3,3]"),
            of("geometry.NonMaximaSuppression2d", (3, 3)),
            of("geometry.NonMaximaSuppression3d", (3, 3, 3), inputs=pyramid),
            of("geometry.PyrDown"),
            of("geometry.PyrUp"),
            of("geometry.Rescale", 0.75),
            of("geometry.Resize", 40, antialias=True),
            of("geometry.Rot180"),
            of("geometry.Rotate", torch.tensor([20.0])),
            of("geometry.Scale", torch.tensor([[1.5, 0.8]])),
            of("geometry.ScalePyramid", 2, min_size=24, call=lambda model, x: model(x)[0][0]),
            of("geometry.Shear", torch.tensor([[0.2, 0.1]])),
            of("geometry.SpatialSoftArgmax2d"),
            of("geometry.Translate", torch.tensor([[2.5, 3.0]])),
        ]
    )


def torchvision() -> dict[str, Blueprint]:
    def model(name: str, inputs: str, call: Callable[..., Any], **options: Any) -> tuple[str, Blueprint]:
        path = "torchvision.models.get_model"
        return name, Blueprint(built(path, name, weights_backbone=None, num_classes=3, call=call, **options), inputs)

    def detector(name: str, **options: Any) -> tuple[str, Blueprint]:
        return model(name, "float[3,height,width]", lambda model, x: tuple(model([x])[0].values()), **options)

    small = {"min_size": 64, "max_size": 128}
    regions = {"rpn_post_nms_top_n_test": 8, "box_detections_per_img": 4, **small}
    dense = {"detections_per_img": 4, "topk_candidates": 20, "score_thresh": 0.0}
    segmenters = ("fcn_resnet50", "deeplabv3_mobilenet_v3_large", "lraspp_mobilenet_v3_large")
    return dict(
        [
            detector("fasterrcnn_mobilenet_v3_large_320_fpn", **regions),
            detector("maskrcnn_resnet50_fpn", **regions),
            detector("keypointrcnn_resnet50_fpn", num_keypoints=2, **regions),
            detector("retinanet_resnet50_fpn", **dense, **small),
            detector("fcos_resnet50_fpn", **dense, **small),
            detector("ssd300_vgg16", **dense),
            detector("ssdlite320_mobilenet_v3_large", **dense),
            *(model(name, image(), lambda model, x: model(x)["out"]) for name in segmenters),
        ]
    )


def transformers() -> dict[str, Blueprint]:
    def of(kind: str, inputs: str, names: str, sizes: Any = (), **options: Any) -> tuple[str, Blueprint]:
        def build() -> nn.Module:
            library = importlib.import_module("transformers")
            model = library.AutoModel.from_config(library.AutoConfig.for_model(kind, **options))
            model.config.use_cache = False
            return Call(model, lambda model, *given: model(**dict(zip(names.split(), given, strict=True)))[0])

        return kind, Blueprint(build, inputs, sizes)

    tiny = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    words = {"vocab_size": TOKENS, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    decoder = {**tiny, **words, "num_key_value_heads": 1, "head_dim": 16}
    both = {f"{side}_{name}": 2 for side in ("encoder", "decoder") for name in ("layers", "attention_heads")}
    both |= {"d_model": 32, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, **words}
    text = partial(of, inputs="ids[batch,time] mask[batch,time]", names="input_ids attention_mask")
    pair = partial(of, inputs="ids[batch,time] ids[batch,target]", names="input_ids decoder_input_ids")
    wave = partial(of, inputs="float[batch,time]", names="input_values", sizes=({"time": 400},))
    convolutions = {"conv_dim": (8, 8), "conv_stride": (5, 2), "conv_kernel": (10, 3), "num_conv_pos_embeddings": 16}
    picture = partial(of, inputs=image(), names="pixel_values", sizes=({}, {"height": 64, "width": 64}))
    return dict(
        [
            text("bert", **tiny, **words),
            text(
                "deberta-v2", relative_attention=True, position_buckets=8, pos_att_type=["p2c", "c2p"], **tiny, **words
            ),
            text("modernbert", local_attention=8, cls_token_id=1, sep_token_id=2, **tiny, **words),
            text("longformer", attention_window=8, **tiny, **words),
            text("gpt2", n_embd=32, n_layer=2, n_head=2, **words),
            text("bloom", hidden_size=32, n_layer=2, n_head=2, **words),
            text("llama", **decoder),
            text("mistral", sliding_window=8, **decoder),
            text("mixtral", num_local_experts=4, **decoder),
            text("gemma2", sliding_window=8, **decoder),
            text("mamba", hidden_size=16, num_hidden_layers=1, state_size=4, **words),
            pair("t5", d_model=32, d_kv=16, d_ff=32, num_layers=2, num_heads=2, **words),
            pair("bart", **both),
            wave("wav2vec2", **tiny, **convolutions),
            wave("wavlm", **tiny, **convolutions),
            of(
                "whisper",
                "float[batch,8,40] ids[batch,target]",
                "input_features decoder_input_ids",
                num_mel_bins=8,
                max_source_positions=20,
                **both,
            ),
            of(
                "speech_to_text",
                "float[batch,time,8] ids[batch,target]",
                "input_features decoder_input_ids",
                input_feat_per_channel=8,
                conv_channels=16,
                **both,
            ),
            picture("vit", image_size=64, **tiny),
            picture("dinov2", image_size=64, patch_size=16, **tiny),
            picture("swin", image_size=64, embed_dim=8, depths=[2, 2], num_heads=[1, 2], window_size=4),
            picture("convnext", hidden_sizes=[8, 8, 8, 8], depths=[1, 1, 1, 1]),
            picture("segformer", hidden_sizes=[8, 8, 8, 8], depths=[1, 1, 1, 1], num_attention_heads=[1, 1, 2, 2]),
        ]
    )


def diffusers() -> dict[str, Blueprint]:
    def of(name: str, inputs: str, call: Callable[..., Any], **options: Any) -> tuple[str, Blueprint]:
        sizes = ({"height": 16, "width": 24}, {"height": 16, "width": 16})
        return name, Blueprint(built(f"diffusers.{name}", call=call, **options), inputs, sizes)

    def first(model: Any, *given: torch.Tensor) -> Any:
        return model(*given)[0]

    def blocks(down: str, up: str) -> dict[str, Any]:
        return {"down_block_types": down.split(), "up_block_types": up.split()}

    small = {"block_out_channels": (8, 16), "layers_per_block": 1, "norm_num_groups": 4}
    coder = blocks("DownEncoderBlock2D " * 2, "UpDecoderBlock2D " * 2)
    heads = {"num_attention_heads": 2, "attention_head_dim": 8, "num_layers": 2, "in_channels": 4, "sample_size": 16}
    noisy, prompt = f"{image(4)} ids[batch]", "float[batch,time,16]"
    return dict(
        [
            of(
                "UNet2DModel",
                f"{image()} ids[batch]",
                first,
                **blocks("DownBlock2D AttnDownBlock2D", "AttnUpBlock2D UpBlock2D"),
                **small,
            ),
            of(
                "UNet2DConditionModel",
                f"{noisy} {prompt}",
                first,
                cross_attention_dim=16,
                attention_head_dim=2,
                **blocks("CrossAttnDownBlock2D DownBlock2D", "UpBlock2D CrossAttnUpBlock2D"),
                **small,
            ),
            of("AutoencoderKL", image(), first, **coder, **small),
            of("VQModel", image(), first, num_vq_embeddings=16, **coder, **small),
            of("AutoencoderTiny", image(), first, num_encoder_blocks=(1,) * 4, num_decoder_blocks=(1,) * 4),
            of(
                "AutoencoderOobleck",
                "float[batch,2,time]",
                first,
                encoder_hidden_size=8,
                downsampling_ratios=[2, 2],
                channel_multiples=[1, 2],
                decoder_channels=8,
                decoder_input_channels=4,
            ),
            of("DiTTransformer2DModel", f"{noisy} ids[batch]", first, **heads),
            of(
                "PixArtTransformer2DModel",
                f"{noisy} {prompt}",
                lambda model, x, step, words: model(x, words, step)[0],
                cross_attention_dim=16,
                **heads,
            ),
        ]
    )


LISTED = {"monai": monai, "kornia": kornia, "torchvision": torchvision}
LISTED |= {"transformers": transformers, "diffusers": diffusers}
LISTED["quick"] = lambda: importlib.import_module("quick_models").BLUEPRINTS


def blueprint(name: str) -> Blueprint:
    """`name` is `library/model`."""
    library, _, model = name.partition("/")
    return LISTED[library]()[model] if library in LISTED else smp(model) if library == "smp" else timm(model)


def axes_of(inputs: str) -> list[list[str]]:
    return [spec.partition("[")[2].rstrip("]").split(",") for spec in inputs.split()]


def draw(inputs: str, sizes: Mapping[str, int], seed: int = 0) -> tuple[torch.Tensor, ...]:
    generator, drawn = torch.Generator().manual_seed(seed), []
    for spec, axes in zip(inputs.split(), axes_of(inputs), strict=True):
        shape = [int(axis) if axis.isdecimal() else sizes[axis] for axis in axes]
        if spec.startswith("float"):
            # A level for each plane, or two draws would look alike after pooling.
            level = torch.rand(shape[:2] + [1] * (len(shape) - 2), generator=generator)
            drawn.append((torch.rand(shape, generator=generator) + level) / 2)
        elif spec.startswith("ids"):
            drawn.append(torch.randint(3, TOKENS, shape, generator=generator))
        else:
            lengths = torch.randint(shape[1] // 2 + 1, shape[1] + 1, (shape[0], 1), generator=generator)
            drawn.append((torch.arange(shape[1]) < lengths).long())
    return tuple(drawn)


def build(name: str, sizes: Mapping[str, int], shrunk: bool) -> nn.Module:
    torch.manual_seed(0)
    plan = blueprint(name)
    model, example = plan.build().eval(), draw(plan.inputs, sizes)
    with torch.no_grad():
        if shrunk:
            _drop_repeats(model)
        _redraw(model)
        _calibrate(model, example)
    return model


def _drop_repeats(model: nn.Module) -> None:
    """Keeps two of each run of blocks that are built alike, since neighbours often differ in a shift or a window."""

    def form(block: nn.Module) -> object:
        return type(block), [(name, weight.shape) for name, weight in block.named_parameters()]

    for stage in [each for each in model.modules() if isinstance(each, (nn.Sequential, nn.ModuleList))]:
        forms = [form(block) for block in stage]
        for index in reversed(range(2, len(stage))):
            if forms[index] == forms[index - 2] and forms[index - 1][0] is forms[index][0] and forms[index][1]:
                del stage[index]


def _redraw(model: nn.Module) -> None:
    """Gives every weight a value that carries the signal, because layers that start at zero hide faults."""
    for name, weight in model.named_parameters():
        if weight.dim() > 1 and weight.numel() > max(weight.shape) and "log" not in name.rpartition(".")[2]:
            weight.normal_(std=(weight.numel() / len(weight)) ** -0.5)
        elif weight.is_floating_point():
            weight.add_(torch.randn_like(weight), alpha=0.1)


def _calibrate(model: nn.Module, example: tuple[torch.Tensor, ...]) -> None:
    """Scales each batch norm to its input, as training would, so that the signal neither dies nor overflows."""

    def scale(norm: Any, given: tuple[torch.Tensor, ...]) -> None:
        norm.running_var.fill_(given[0].square().mean().clamp(min=1e-6))

    norms = [each for each in model.modules() if getattr(each, "running_var", None) is not None]
    hooks = [norm.register_forward_pre_hook(scale) for norm in norms]
    if hooks:
        model(*example)
    for hook in hooks:
        hook.remove()
