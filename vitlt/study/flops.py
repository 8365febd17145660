"""The arithmetic in a built-in model's forward pass: two operations for each multiply-add of a product."""

from itertools import pairwise

from ml_collections import ConfigDict

from vitlt.config.models import MODELS, QuickNet, ResNet, Vit


def forward_flops(config: ConfigDict) -> float:
    """For one image. The head and any convolutional stem are small, and are left out."""
    size = config.input.size
    match MODELS[config.model.name].shape:
        case Vit() as vit:
            tokens = 1 + (size // config.model.patch) ** 2
            block = tokens * vit.width * ((4 + 2 * vit.mlp_ratio) * vit.width + 2 * tokens)
            return 2 * (vit.depth * block + 3 * size**2 * vit.width)
        case ResNet("basic", depths):
            # Each stage doubles the width and halves the side, so all convolutions cost the same, but a stage's first.
            return 2 * size**2 * 9 * 16 * (3 + 16 * (2 * sum(depths) - (len(depths) - 1) / 2))
        case ResNet(_, depths):
            # In units of the first stage's pixels times its width squared: 17 for a block, more where it changes shape.
            units = 17 * sum(depths) + 1 + 12 * (len(depths) - 1)
            return 2 * ((size / 2) ** 2 * 49 * 3 * 64 + (size / 4) ** 2 * 64**2 * units)
        case QuickNet(widths):
            stages = ((4 * before + width) * width / 4**i for i, (before, width) in enumerate(pairwise((24, *widths))))
            return 2 * (size / 2) ** 2 * 9 * sum(stages)
