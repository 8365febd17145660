"""What a config means on a given data set: its steps, its phases and the typed values that each part takes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from ml_collections import ConfigDict

from vitlt.config.fields import spec_from
from vitlt.data.augment import AugmentSpec
from vitlt.data.dataset import Dataset, Split
from vitlt.data.order import Order
from vitlt.data.preprocess import InputSpec
from vitlt.evaluation.outputs import split_outputs
from vitlt.methods.phases import Phase, phases_of, step_bounds
from vitlt.methods.weights import class_balanced_weights
from vitlt.models import Classifier, ModelSpec, Variables, build_model, variable_shapes
from vitlt.system import backend

_EVALUATION_SHARE = 0.015  # of the run's time, taking an evaluated image as a third of a trained one
_MOST_EVALUATIONS = 50


@dataclass(frozen=True)
class Span:
    """A phase, in steps."""

    phase: Phase
    start: int
    stop: int


@dataclass(frozen=True)
class Plan:
    config: ConfigDict
    dataset: Dataset

    @cached_property
    def order(self) -> Order:
        config, labels = self.config, self.dataset.train.labels
        return spec_from(Order, config.data, labels=labels, batch_size=config.batch_size, seed=config.seed)

    @cached_property
    def main_steps(self) -> int:
        return self.config.epochs * self.order.steps_per_epoch

    @cached_property
    def spans(self) -> list[Span]:
        phases = [self._with_decay(phase) for phase in phases_of(self.config)]
        bounds = step_bounds(phases, self.main_steps)
        return [Span(phase, bounds[i], bounds[i + 1]) for i, phase in enumerate(phases)]

    @property
    def _passes(self) -> float:
        return self.config.epochs * self.order.passes_taken

    def _with_decay(self, phase: Phase) -> Phase:
        memory = self.config.optim.memory
        if memory is None or phase.appended:
            return phase
        steps = memory * self._passes**0.5 * max(1, len(self.dataset.train) / self.config.batch_size)
        return replace(phase, optimizer=phase.optimizer.forgetting_in(steps, phase.lr.peak))

    @property
    def total_steps(self) -> int:
        return self.spans[-1].stop

    @cached_property
    def inputs(self) -> InputSpec:
        return spec_from(InputSpec, self.config.input, pixel_range=self.dataset.pixel_range)

    @cached_property
    def augment(self) -> AugmentSpec:
        spec, full_passes = spec_from(AugmentSpec, self.config.augment), self.config.augment.full_passes
        return spec.weakened(min(1, self._passes / full_passes)) if full_passes else spec

    def model(self, remat: bool = False, additions: bool = True) -> Classifier:
        """Without `additions` such as adapters, a built-in model is the one that its published weights are for."""
        spec, half = spec_from(ModelSpec, self.config.model), backend.use_half(self.config.precision)
        spec = spec if additions else replace(spec, options=())
        return build_model(spec, len(self.dataset.classes), half=half, remat=remat)

    @cached_property
    def has_batch_norm(self) -> bool:
        return bool(variable_shapes(self.model(), self.inputs.size)["batch_stats"])

    def outputs(self, variables: Variables, split: Split, features: bool = False) -> np.ndarray:
        """Logits or features, as the finished model will give them."""
        model, workers, mirror = self.model(), self.config.machine.workers, bool(self.config.input.mirrored)
        return split_outputs(
            model, self.inputs, variables, self.dataset, split, workers=workers, features=features, mirror=mirror
        )

    def span_at(self, step: int) -> Span:
        return next(span for span in self.spans if span.start <= step < span.stop)

    def learning_rate(self, span: Span, step: int) -> float:
        if span.phase.appended:
            return span.phase.lr.at(step - span.start, span.stop - span.start)
        return span.phase.lr.at(step, self.main_steps)

    def class_weights(self, phase: Phase) -> np.ndarray:
        return class_balanced_weights(self.dataset.counts(), phase.beta or 0.0)

    @property
    def watched_split(self) -> str:
        return "val" if "val" in self.dataset.splits else "test"

    @cached_property
    def evaluation_steps(self) -> set[int]:
        """Ends of evenly spaced epochs. The run's last step is evaluated in any case."""
        epochs = self.config.epochs
        affordable = (
            _EVALUATION_SHARE * 3 * epochs * len(self.dataset.train) / len(self.dataset.splits[self.watched_split])
        )
        count = min(epochs, self.config.machine.evaluations or min(_MOST_EVALUATIONS, 1 + int(affordable)))
        return {epochs * i // count * self.order.steps_per_epoch for i in range(1, count + 1)} - {self.total_steps}
