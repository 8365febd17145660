"""What an 8-bit export costs, measured on labelled images, which also set the ranges of its convolutions."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np

from vitlt.data.dataset import Dataset, Split
from vitlt.decisions.calibration import balanced_weights
from vitlt.decisions.unfamiliar import even_sample
from vitlt.errors import UserError
from vitlt.inference.evaluation import labelled_images, own_test_set
from vitlt.inference.model import Model
from vitlt.inference.pictures import upright
from vitlt.system.progress import track

_MOST_IMAGES, _RANGE_IMAGES = 300, 32


@dataclass(frozen=True)
class Cost:
    """Pairs are of the float32 file and the 8-bit one."""

    images: int
    balanced_top1: tuple[float, float]
    changed: float  # the share of labels
    seconds_per_image: tuple[float, float]
    file_sizes: tuple[int, int]


@dataclass(frozen=True)
class Sample:
    model: Model
    dataset: Dataset
    split: Split
    held_out: dict[int, np.ndarray]  # out-of-fold logits, by row, of images that the model was fitted to

    def feeds(self, rows: Any) -> Iterator[dict[str, np.ndarray]]:
        names, pixels = self.split.names, self.split.pixels
        for row in rows:
            picture = self.dataset.read(names[row]) if pixels is None and names is not None else pixels[row]  # type: ignore[index]
            yield {"images": np.asarray(upright(picture, self.model.trained.members[0].inputs))[None]}


def sample_for(model: Model, data: str | Path | None) -> Sample:
    trained, held = model.trained, model.decisions.held_out
    known = {} if not held or held.digests is None else dict(zip(held.digests.tolist(), held.logits, strict=True))
    if data or (not trained.data and trained.data_path and Path(trained.data_path).exists()):
        dataset, split, seen = labelled_images(model, Path(data or trained.data_path or "").expanduser())
        assert split.digests is not None
        split = split.take(~seen | np.array([digest in known for digest in split.digests.tolist()], bool))
    else:
        try:
            dataset, split = own_test_set(model, None)
        except UserError:
            raise UserError("--int8 measures what it costs on labelled images. Give some with --data.") from None
    if not len(split):
        raise UserError("--int8 measures what it costs, and none of those images is new to the model. Change --data.")
    split = split.take(even_sample(split.labels, _MOST_IMAGES))
    digests = [] if split.digests is None else split.digests.tolist()
    return Sample(model, dataset, split, {row: known[each] for row, each in enumerate(digests) if each in known})


def with_int8_convolutions(graph: Any, sample: Sample) -> bytes:
    """onnxruntime's 8-bit convolutions are fast only with ranges that are fixed beforehand."""
    if not any(node.op_type == "Conv" for node in graph.graph.node):
        return graph.SerializeToString()
    from onnxruntime import quantization

    feeds = sample.feeds(even_sample(sample.split.labels, _RANGE_IMAGES))
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    options = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        path.write_bytes(graph.SerializeToString())
        quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
        quantization.quantize_static(path, path, reader, op_types_to_quantize=["Conv"], **options)
        return path.read_bytes()


def cost(model: Model, sample: Sample, exact: Any, rounded: Any, file_sizes: tuple[int, int]) -> Cost:
    """A model is too sure of the images that it was fitted to, so there the rounding's effect on their logits is
    added to their out-of-fold ones.
    """
    labels, seconds = sample.split.labels, np.zeros(2)
    logits = np.zeros((2, len(labels), len(model.classes)), np.float32)
    for row, feed in enumerate(track(sample.feeds(range(len(labels))), "Measuring int8", len(labels))):
        for side, session in enumerate((exact, rounded)):
            began = time.perf_counter()
            logits[side, row] = session.run(["logits"], feed)[0][0]
            seconds[side] += (time.perf_counter() - began) / len(labels)
        if row in sample.held_out:
            logits[:, row] += sample.held_out[row] - logits[0, row]
    before, after = (model.decisions.decide(side).labels for side in logits)
    top1 = [float(balanced_weights(labels) @ (side == labels)) for side in (before, after)]
    return Cost(len(labels), (top1[0], top1[1]), float(np.mean(before != after)), (seconds[0], seconds[1]), file_sizes)
