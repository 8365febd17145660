"""Each built-in model, described once. Adding a variant of a known shape is one record."""

from dataclasses import dataclass
from typing import Any, Literal

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_QUICK_WIDTHS = (32, 96, 128)


@dataclass(frozen=True)
class Vit:
    width: int
    depth: int
    heads: int
    mlp_ratio: int = 4
    patch: int = 16
    layer_scale: float | None = None  # what each branch's learnt gain starts at, if it has one


@dataclass(frozen=True)
class ResNet:
    block: Literal["basic", "bottleneck"]
    depths: tuple[int, ...]


@dataclass(frozen=True)
class QuickNet:
    widths: tuple[int, ...]


@dataclass(frozen=True)
class Pretrained:
    """Weights on Hugging Face, and the input that they expect."""

    repository: str
    eval_crop: float
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD


@dataclass(frozen=True)
class ModelRecord:
    shape: Vit | ResNet | QuickNet
    recipe: str  # the model in `recipes.py` that it is trained like
    million_parameters: float  # rounded up, for planning without JAX
    timm: str | None = None  # the architecture that takes its weights
    pretrained: Pretrained | None = None


@dataclass(frozen=True)
class ModelSpec:
    """A model by name, and the ways in which one use of it departs from its record."""

    name: str
    patch: int = 16
    drop_path: float = 0.0
    stem: str = "patch"
    pool: str = "token"
    head: str = "linear"
    pretrained: str | None = None
    depths: tuple[int, ...] = ()  # blocks, or a ResNet's stages, whose statistics the head reads in place of `pool`
    options: tuple[tuple[str, Any], ...] = ()  # any other fields of the config's `model` section, sorted by name


MODELS = {
    "resnet32": ModelRecord(ResNet("basic", (5, 5, 5)), "resnet32", 0.48),
    "resnet50": ModelRecord(
        ResNet("bottleneck", (3, 4, 6, 3)), "resnet50", 25.6, "resnet50", Pretrained("timm/resnet50.a1_in1k", 0.95)
    ),
    "resnet152": ModelRecord(
        ResNet("bottleneck", (3, 8, 36, 3)), "resnet50", 60.2, "resnet152", Pretrained("timm/resnet152.tv_in1k", 0.875)
    ),
    "deit_t": ModelRecord(
        Vit(192, 12, 3), "deit_t", 5.6, "deit_tiny_patch16_224", Pretrained("timm/deit_tiny_patch16_224.fb_in1k", 0.9)
    ),
    "deit_s": ModelRecord(
        Vit(384, 12, 6),
        "deit_t",
        22.1,
        "deit_small_patch16_224",
        Pretrained("timm/deit_small_patch16_224.fb_in1k", 0.9),
    ),
    "vit_s_in21k": ModelRecord(
        Vit(384, 12, 6),
        "deit_t",
        22.1,
        "vit_small_patch16_224",
        Pretrained("timm/vit_small_patch16_224.augreg_in21k", 0.9, mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5)),
    ),
    "dinov2_s": ModelRecord(
        Vit(384, 12, 6, patch=14, layer_scale=1e-5),
        "deit_t",
        22.1,
        "vit_small_patch14_dinov2",
        Pretrained("timm/vit_small_patch14_dinov2.lvd142m", 1.0),
    ),
    "dinov2_b": ModelRecord(
        Vit(768, 12, 12, patch=14, layer_scale=1e-5),
        "deit_t",
        86.5,
        "vit_base_patch14_dinov2",
        Pretrained("timm/vit_base_patch14_dinov2.lvd142m", 1.0),
    ),
    "vit_xs": ModelRecord(Vit(128, 6, 4, mlp_ratio=2, patch=4), "vit_xs", 0.85, "vit_tiny_patch16_224"),
    "vit_xxs": ModelRecord(Vit(128, 2, 4, mlp_ratio=2, patch=4), "vit_xs", 0.3, "vit_tiny_patch16_224"),
    "quicknet": ModelRecord(QuickNet(_QUICK_WIDTHS), "quicknet", 0.39),
}


def vit_shape(model: str) -> Vit | None:
    """None unless `model` is a built-in ViT."""
    shape = MODELS[model].shape if model in MODELS else None
    return shape if isinstance(shape, Vit) else None


def is_resnet(model: str) -> bool:
    return model in MODELS and isinstance(MODELS[model].shape, ResNet)


def _halvings(patch: int) -> int:
    """A ViT's stem takes all but a patch's last halving (Xiao et al., 2021)."""
    return patch.bit_length() - 2


def stem_layers(stem: str, patch: int) -> list[tuple[int, int]]:
    """The width and stride of each convolution of a `conv` or `deep` stem."""
    halvings = range(_halvings(patch))
    if stem == "deep":
        return [(32, 1), *((64 * 2**i, stride) for i in halvings for stride in (2, 1))]
    return ([(32 * 2**i, 2) for i in halvings] or [(32, 1)]) if stem == "conv" else []


def quick_stem_widths(patch: int) -> tuple[int, ...]:
    """Those of `quicknet`'s first stages, each of which halves the side."""
    return _QUICK_WIDTHS[: max(1, _halvings(patch))]


def is_small(model: str, size: int) -> bool:
    """Whether a step of `model` on images of this side is too little work to keep a CPU's cores busy."""
    return model in MODELS and MODELS[model].million_parameters < 1 and size <= 32


def pretrained_models() -> dict[str, Pretrained]:
    return {name: record.pretrained for name, record in MODELS.items() if record.pretrained}
