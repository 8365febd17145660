"""The frozen backbones that `fit` uses, and their features, each image's computed only once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float16

from vitlt.config.models import MODELS, ResNet, Vit, vit_shape
from vitlt.data.cache import ImageCache
from vitlt.data.dataset import Dataset, Split
from vitlt.evaluation.outputs import split_batches
from vitlt.inference.features import embedding_columns, member_features, pretrained_member
from vitlt.models.pooling import feature_layout
from vitlt.runs.trained import Member

Features = Float16[np.ndarray, "images columns"]


@dataclass(frozen=True)
class Backbone:
    model: str
    size: int
    weights: str | None = None
    mirror: bool = False

    def __str__(self) -> str:
        return f"{self.model} at {self.size} px" + ", mirrored too" * self.mirror

    def load(self, dataset: Dataset) -> Member:
        """It reads every second block, ending with the last, or every stage of a ResNet."""
        shape = MODELS[self.model].shape
        assert isinstance(shape, Vit | ResNet)
        depths = range(shape.depth - 1, -1, -2)[::-1] if isinstance(shape, Vit) else range(len(shape.depths))
        return pretrained_member(self.model, self.size, depths, self.weights, self.mirror, dataset.pixel_range)

    @property
    def gigaflops(self) -> float:
        """Roughly, for one image. A ResNet costs about what a ViT with as many weights does."""
        shape = vit_shape(self.model)
        tokens = (self.size / (shape.patch if shape else 16)) ** 2
        attention = tokens / (6 * shape.width) if shape else 0
        return 2e-3 * MODELS[self.model].million_parameters * tokens * (1 + attention) * (1 + self.mirror)


def cached_features(member: Member, dataset: Dataset, split: Split) -> Features:
    def compute(rows: np.ndarray) -> Iterator[np.ndarray]:
        batches = split_batches(dataset, split.take(rows), member.inputs, f"Features from {member.spec.name}")
        left = len(rows)
        for features in member_features(member, batches):
            yield from features[:left]  # the last batch is padded
            left -= len(features)

    assert split.digests is not None
    return _cache(member).get(split.digests, compute)


def last_features(member: Member, features: Features) -> Features:
    """The last class token, or a ResNet's last mean: what the backbone's own head would read."""
    return features[:, embedding_columns([member])]


def side_by_side(members: Sequence[Member], features: Sequence[Features]) -> Features:
    return np.hstack([last_features(*each) for each in zip(members, features, strict=True)])


def count_uncached(member: Member, split: Split) -> int:
    assert split.digests is not None
    return _cache(member).count_missing(split.digests)


def _cache(member: Member) -> ImageCache:
    return ImageCache(member.digest, (max(part.stop for part in feature_layout(member.spec).values()),), np.float16)
