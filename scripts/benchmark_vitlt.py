"""vitlt's side of the benchmark: the compiled step and the evaluation that `vitlt train` uses."""

import time
from contextlib import ExitStack
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from benchmark_contender import Contender

from vitlt.data.dataset import Dataset, Split
from vitlt.evaluation import outputs
from vitlt.models import kernels
from vitlt.system import backend, sharding
from vitlt.training import feed, program, state
from vitlt.training.plan import Plan
from vitlt.training.step import examples_at, train_steps


class Vitlt(Contender):
    """With `plain`, the same recipe in float32, in one batch, with XLA's own convolutions and default settings."""

    def __init__(self, spec: str, plain: bool) -> None:
        self._context = ExitStack()
        if plain:
            self._context.enter_context(kernels.plain())
            backend.jit = lambda function, deterministic=False, **options: jax.jit(function, **options)
            feed.dispatch_for = lambda plan, loading: feed.Dispatch()
        else:
            backend.tune_process()
        super().__init__(spec, backend.on_cpu())
        self.config.precision = "float32" if plain else "auto"
        split = Split(self.labels, self.pixels)
        self.plan = plan = Plan(self.config, Dataset(tuple(map(str, range(self.classes))), {"train": split}))
        self.state = sharding.replicate(state.initial_state(plan, state.initial_variables(plan)))
        self.constants = feed.constants_of(plan, "device", None)
        self.steps = feed.dispatch_for(plan, "device").steps
        ranges = [range(first, first + self.steps) for first in range(0, 100_000, self.steps)]
        self.batches = feed.batches(plan, plan.spans[0], ranges, "device")
        self.spec = program.step_spec(plan, plan.spans[0].phase, None)
        if plain:
            self.step = jax.jit(lambda *arguments: train_steps(self.spec, *arguments), donate_argnums=0)
        else:
            self.step = program.compiled_steps(plan, self.spec, self.state, self.constants, next(self.batches))
        # What evaluation is given: CIFAR as it is stored, and photographs cropped by the reader.
        self.test_set = replace(split, pixels=self.pixels[:, :224, :224]).take(
            np.arange(self.config.batch_size * (1 if self.on_cpu else 8))
        )
        self.report = jnp.zeros(())

    def train(self) -> int:
        earlier = self.report
        self.state, self.report = self.step(self.state, self.constants, next(self.batches))
        jax.block_until_ready(self.report if self.on_cpu else earlier)
        return self.steps * self.config.batch_size

    def first_step(self) -> None:
        """One step, not a whole dispatch, where the program allows that."""
        plan = self.plan
        steps = range(1 if feed.dispatch_for(plan, "device").padded else self.steps)
        self.state, self.report = self.step(
            self.state, self.constants, next(feed.batches(plan, plan.spans[0], [steps], "device"))
        )
        self.wait()

    def evaluate(self) -> int:
        plan, size, pixels = self.plan, outputs.batch_size_for(self.plan.inputs), self.test_set.pixels
        batches = (pixels[first : first + size] for first in range(0, len(pixels), size))
        return sum(
            len(logits) for _, logits in outputs.outputs(plan.model(), plan.inputs, self.state.variables, batches)
        )

    def wait(self) -> None:
        jax.block_until_ready(self.report)

    def device_peak_bytes(self) -> int:
        return jax.local_devices()[0].memory_stats()["peak_bytes_in_use"]

    def describe(self) -> dict[str, object]:
        precision = "bfloat16" if backend.use_half("auto") else "float32"
        return {
            "machine": f"{backend.describe_devices()}, {precision}, jax {jax.__version__}",
            "batch": self.config.batch_size,
        }

    def augmentation_seconds(self) -> float:
        """For an image."""
        batch = jax.tree.map(lambda x: x[0], next(self.batches))
        augment = backend.jit(lambda constants, step: examples_at(self.spec, constants, step, batch).images)
        return float(np.median([_seconds(augment, self.constants, step) for step in range(7)])) / self.config.batch_size

    def matrix_gflops(self) -> float:
        side = 2048 if self.on_cpu else 8192
        matrix = jnp.ones((side, side), jnp.float32 if self.on_cpu else jnp.bfloat16)
        multiply = backend.jit(lambda a, b: kernels.matmul(a, b, backend.use_half("auto")))
        return 2 * side**3 / 1e9 / min(_seconds(multiply, matrix, matrix) for _ in range(8))

    def trace(self, folder: str) -> None:
        with jax.profiler.trace(folder, create_perfetto_trace=True):
            self.train()
            self.wait()


def _seconds(function: jax.stages.Wrapped, *arguments: object) -> float:
    began = time.perf_counter()
    jax.block_until_ready(function(*arguments))
    return time.perf_counter() - began
