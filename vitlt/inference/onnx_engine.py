"""A network on onnxruntime, which on a CPU is faster than XLA and starts in a fraction of the time.

The graph is converted from the JAX model once, and kept in the user's cache. None is ever read from a model's folder.
"""

import hashlib
import logging
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image

from vitlt.config.models import MODELS
from vitlt.data.preprocess import fit
from vitlt.runs.trained import Member, flattened, nested
from vitlt.system.host import cpu_count
from vitlt.system.paths import cache_folder, write_whole

log = logging.getLogger(__name__)
_SOURCES = "models/*.py", "data/augment/__init__.py", "inference/graphs.py", "inference/onnx_engine.py"
_DIGEST_BYTES = 32


def session(graph: bytes, threads: int = 0) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads or cpu_count(), 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # the next member needs the cores
    onnxruntime.disable_telemetry_events()
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxEngine:
    """Takes one image at a time, so that no answer depends on another image. Many images get a core each."""

    batch_size = 8

    def __init__(self, member: Member, few: bool, int8: bool) -> None:
        self.member, self._workers = member, 1 if few else cpu_count()
        self._weights = {name: x for name, x in flattened(member.variables) if not name.startswith("params/head/")}
        graph = _graph(member, self._weights)
        if int8 or not few:  # the runtime then lays the weights out for speed, which takes a second
            from vitlt.inference import graphs

            graph = graphs.with_weights(graphs.onnx.load_from_string(graph), self._weights, int8).SerializeToString()
            self._weights = {}
        self._session = session(graph, cpu_count() // self._workers)

    def _one(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs, head = self.member.inputs, self.member.variables["params"].get("head")
        image = image if len(image) == inputs.size else fit(Image.fromarray(image), inputs)  # as CIFAR is stored
        (features,) = self._session.run(None, {"images": image[None], **self._weights})[0]
        # einsum, since BLAS would start threads of its own beside ours.
        return features, np.einsum("f,fc", features, head["kernel"]) + head["bias"] if head else features[:0]

    def run(self, batches: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, ...]]:
        pending: deque[list[Future[Any]]] = deque()

        def oldest() -> tuple[np.ndarray, ...]:
            return tuple(map(np.stack, zip(*(each.result() for each in pending.popleft()), strict=True)))

        with ThreadPoolExecutor(self._workers) as pool:
            for batch in batches:
                pending.append([pool.submit(self._one, image) for image in batch])
                if len(pending) > 1 + self._workers // self.batch_size:
                    yield oldest()
            while pending:
                yield oldest()


def _graph(member: Member, weights: dict[str, np.ndarray]) -> bytes:
    inputs, package = member.inputs, Path(__file__).parent.parent
    spec = replace(member.spec, pretrained=None, drop_path=0.0)
    key = hashlib.sha256(repr((spec, MODELS[spec.name], inputs.size, inputs.mean, inputs.std, member.mirror)).encode())
    for source in sorted(path for pattern in _SOURCES for path in package.glob(pattern)):
        key.update(source.read_bytes())
    path = cache_folder() / "graphs" / key.hexdigest()[:32]
    with suppress(OSError):
        saved = path.read_bytes()
        if saved[:_DIGEST_BYTES] == hashlib.sha256(saved[_DIGEST_BYTES:]).digest():
            return saved[_DIGEST_BYTES:]
    graph = _converted(member, weights)
    with suppress(OSError):  # a cache that cannot be written only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, hashlib.sha256(graph).digest() + graph)
    return graph


def _converted(member: Member, weights: dict[str, np.ndarray]) -> bytes:
    from vitlt.data.augment import normalise
    from vitlt.inference import graphs

    network, size = member.model(half=False), member.inputs.size

    def features(images: dict[str, Any], weights: dict[str, Any]) -> Any:
        pixels = normalise(images["images"], member.inputs)
        return network.apply(nested(weights), pixels, member.mirror, method="outputs")[0]

    return graphs.convert(features, {"images": (1, size, size, 3)}, weights, ["features"]).SerializeToString()
