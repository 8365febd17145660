"""The arithmetic in a built-in model's forward pass: two operations for each multiply-add of a product."""

from itertools import pairwise

from ml_collections import ConfigDict

from vitlt.config.models import MODELS, QuickNet, ResNet, Vit, quick_stem_widths, stem_layers


def forward_flops(config: ConfigDict) -> float:
    """For one image. The head is small, and is left out."""
    size = config.input.size
    match MODELS[config.model.name].shape:
        case Vit() as vit:
            tokens = 1 + (size // config.model.patch) ** 2
            block = tokens * vit.width * ((4 + 2 * vit.mlp_ratio) * vit.width + 2 * tokens)
            return 2 * (vit.depth * block + _embedding(config.model.stem, config.model.patch, size, vit.width))
        case ResNet("basic", depths):
            # Each stage doubles the width and halves the side, so all convolutions cost the same, but a stage's first.
            return 2 * size**2 * 9 * 16 * (3 + 16 * (2 * sum(depths) - (len(depths) - 1) / 2))
        case ResNet(_, depths):
            # In units of the first stage's pixels times its width squared: 17 for a block, more where it changes shape.
            units = 17 * sum(depths) + 1 + 12 * (len(depths) - 1)
            return 2 * ((size / 2) ** 2 * 49 * 3 * 64 + (size / 4) ** 2 * 64**2 * units)
        case QuickNet(widths):
            return 2 * _quick_stages(widths, size)


def _quick_stages(widths: tuple[int, ...], size: int) -> float:
    stages = ((4 * before + width) * width / 4**i for i, (before, width) in enumerate(pairwise((24, *widths))))
    return (size / 2) ** 2 * 9 * sum(stages)


def _embedding(stem: str, patch: int, size: int, width: int) -> float:
    """The multiply-adds of a ViT's stem, and of the projection of what it leaves."""
    if stem == "quick":
        widths = quick_stem_widths(patch)
        return _quick_stages(widths, size) + size**2 / 4 ** len(widths) * widths[-1] * width
    total, channels, pixels = 0.0, 3, float(size**2)
    for outputs, stride in stem_layers(stem, patch):
        pixels /= stride**2
        total, channels = total + pixels * 9 * channels * outputs, outputs
    return total + pixels * channels * width
