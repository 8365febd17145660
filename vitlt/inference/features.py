"""A network's outputs on many images. `fit` computes its features by the path that `predict` takes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from vitlt.config.models import ModelSpec, pretrained_models, vit_shape
from vitlt.data.dataset import Dataset, Split
from vitlt.data.preprocess import InputSpec
from vitlt.evaluation import outputs
from vitlt.inference.engine import engine_for
from vitlt.models import timm_weights, variable_shapes
from vitlt.models.pooling import feature_layout
from vitlt.runs.trained import Member


def pretrained_member(
    name: str,
    size: int = 224,
    depths: Sequence[int] = (),
    weights: str | None = None,
    mirror: bool = False,
    pixel_range: tuple[float, float] | None = None,
) -> Member:
    """A backbone with no head, on the whole frame. `size` is rounded to a whole number of patches."""
    record, patch = pretrained_models()[name], shape.patch if (shape := vit_shape(name)) else 1
    spec = ModelSpec(name, pretrained=weights or record.repository, depths=tuple(depths))
    inputs = InputSpec(max(1, round(size / patch)) * patch, record.mean, record.std, 1.0, True, pixel_range)
    member = Member(replace(spec, patch=patch) if shape else spec, inputs, {}, mirror)
    whole = replace(member, spec=replace(member.spec, depths=()))  # so that every tensor has its place
    tensors = timm_weights.read_weights(weights or record.repository)
    variables = timm_weights.from_timm(tensors, variable_shapes(whole.model(), inputs.size), name, with_head=False)
    del variables["params"]["head"]
    return replace(member, variables=variables)


def embedding_columns(members: Sequence[Member]) -> np.ndarray:
    """Among the members' features side by side, the columns of each one's last class token, or last mean."""
    columns, start = [], 0
    for member in members:
        layout = feature_layout(member.spec)
        last = next(part for (depth, _), part in layout.items() if depth == max(layout)[0])
        columns.append(start + np.arange(last.start, last.stop))
        start += max(part.stop for part in layout.values())
    return np.concatenate(columns)


def member_features(member: Member, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    return (features for features, _ in engine_for(member).run(batches))


def split_features(member: Member, dataset: Dataset, split: Split) -> np.ndarray:
    batches = outputs.split_batches(dataset, split, member.inputs, "Computing features")
    return np.concatenate(list(member_features(member, batches)))[: len(split)]
