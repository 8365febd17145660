"""What each side of `benchmark.py` has in common: its data, and how it is timed."""

import resource
import time
from collections.abc import Callable

import numpy as np

from vitlt.config import load_config

_CPU_BATCH_AT_224 = 32


class Contender:
    def __init__(self, spec: str, on_cpu: bool) -> None:
        self.on_cpu, self.config = on_cpu, load_config(spec)
        if on_cpu and self.config.input.size == 224:
            self.config.batch_size = _CPU_BATCH_AT_224
        # ImageNet's cases start from decoded images; `benchmark_input.py` times the decoding.
        side, self.classes = (32, 10) if self.config.data.source == "cifar10" else (256, 1000)
        count = 12_288 if side == 32 else 1024 if on_cpu else 4096
        self.pixels = np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)
        self.labels = (np.arange(count) % self.classes).astype(np.int32)

    def train(self) -> int:
        """Starts some work, and returns its number of images."""
        raise NotImplementedError

    def evaluate(self) -> int:
        raise NotImplementedError

    def wait(self) -> None:
        raise NotImplementedError

    def device_peak_bytes(self) -> int:
        raise NotImplementedError

    def first_step(self) -> None:
        self.train()
        self.wait()

    def warm_up(self) -> None:
        """PyTorch records its CUDA graphs over the first few calls."""
        for _ in range(1 if self.on_cpu else 4):
            self.evaluate()
        for _ in range(0 if self.on_cpu else 4):
            self.train()
        self.wait()

    def images_per_second(self, task: str, seconds: float) -> float:
        work: Callable[[], int] = getattr(self, task)
        began, images = time.perf_counter(), 0
        while time.perf_counter() - began < seconds:
            images += work()
        self.wait()
        speed = images / (time.perf_counter() - began)
        self.settle()
        return speed

    def settle(self) -> None:
        """Returns once this side has stopped using the processor."""

    def peak_bytes(self) -> int:
        return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss if self.on_cpu else self.device_peak_bytes()
