"""A method is a list of phases. This is the only place that turns a config's method fields into one.

Times are fractions of the main schedule, so phases can be compared without the data. Appended ones lie past 1.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import mul
from typing import Any

from ml_collections import ConfigDict

from vitlt.config.fields import COMPONENTS, spec_from
from vitlt.methods.schedules import LearningRate, OptimizerSpec

MOST_PHASES = 5  # plain, one for each of the three switches, and an appended one


@dataclass(frozen=True)
class LossSpec:
    name: str = "ce"
    smoothing: float = 0.0
    options: tuple[tuple[str, Any], ...] = ()  # the loss's own hyperparameters
    teacher_share: float | None = None
    teacher_head: bool = False  # a second head learns the teacher's labels
    sam: float | None = None


@dataclass(frozen=True)
class Phase:
    start: float
    stop: float
    optimizer: OptimizerSpec
    lr: LearningRate
    loss: LossSpec
    appended: bool = False  # runs `lr` over its own span, with a fresh optimiser
    beta: float | None = None  # of the class weights
    whole_target: bool = False
    sampling_power: float = 1.0  # a class is drawn in proportion to its size to this power
    rates: tuple[float, ...] = (1.0, 1.0, 1.0)  # how much each component is updated
    mix: bool = True
    shift_statistics: bool = False  # frozen components still update their batch norms' running statistics
    fresh_head: bool = False
    correction: tuple[str, float] | None = None  # applied to the head on entry

    @property
    def frozen(self) -> tuple[str, ...]:
        return tuple(name for name, rate in zip(COMPONENTS, self.rates, strict=True) if rate == 0)

    @property
    def trains(self) -> bool:
        return any(self.rates)

    def describe(self) -> str:
        if self.correction:
            return "head corrected by {}, tau {:g}".format(*self.correction)
        slowed = [f"{name} x {rate:g}" for name, rate in zip(COMPONENTS, self.rates, strict=True) if rate not in (0, 1)]
        parts = [
            f"reweighted (beta {self.beta:g})" if self.beta is not None else "",
            f"re-sampled (power {self.sampling_power:g})" if self.sampling_power != 1 else "",
            "fresh head" if self.fresh_head else "",
            "class scales only" if self.optimizer.head_turning == 0 else "",
            "adapters and head only" if self.optimizer.only_adapters else "",
            f"{self.loss.name} loss" if self.appended and self.loss.name != "ce" else "",
            f"{', '.join(self.frozen)} frozen" if self.frozen else "",
            *slowed,
        ]
        return "; ".join(filter(None, parts)) or "plain"


def phases_of(config: ConfigDict) -> list[Phase]:
    optim = config.optim
    peak = optim.lr * config.batch_size / (optim.lr_batch or config.batch_size)
    adapting, token = config.model.adapter_width is not None, bool(config.model.dist_token)
    plain = Phase(
        0.0,
        1.0,
        spec_from(OptimizerSpec, optim, only_adapters=adapting),
        spec_from(LearningRate, config.schedule, peak=peak),
        replace(
            spec_from(LossSpec, config.loss), teacher_share=config.distill.share, teacher_head=token, sam=optim.sam
        ),
        rates=(0.0 if adapting else 1.0, 1.0, 1.0),
    )
    # DeiT-LT stops mixing when it starts to reweight.
    reweighting = {"beta": config.reweight.beta, "whole_target": config.reweight.whole_target, "mix": not token}
    switches: list[tuple[Any, dict[str, Any]]] = [
        (config.reweight.start, reweighting),
        (config.resample.start, {"sampling_power": config.resample.power}),
        (config.freeze.start, {"rates": tuple(map(mul, plain.rates, (config.freeze[n] or 0.0 for n in COMPONENTS)))}),
    ]
    phases = [plain]
    for start, changes in sorted((switch for switch in switches if switch[0] is not None), key=lambda s: s[0]):
        last = phases.pop()
        phases += [replace(last, stop=start)] if start > last.start else []
        phases.append(replace(last, start=start, **changes))
    return phases + _appended(config, plain)


def _appended(config: ConfigDict, plain: Phase) -> list[Phase]:
    after = replace(plain, start=1.0, appended=True)
    if config.correct.kind:
        return [replace(after, rates=(0.0, 0.0, 0.0), correction=(config.correct.kind, config.correct.tau))]
    if not config.retrain.kind:
        return []
    retrain = replace(
        after,
        stop=1.0 + config.retrain.length,
        lr=LearningRate(config.retrain.lr, length=100),
        loss=LossSpec(),  # the classes are balanced now, so a loss that allows for imbalance would count it twice
        sampling_power=0.0,
        rates=(0.0, 0.0, 1.0),
        mix=False,
    )
    kinds: dict[str, dict[str, Any]] = {
        "crt": {"optimizer": OptimizerSpec(weight_decay=2e-4), "fresh_head": True},
        "lws": {"optimizer": OptimizerSpec(head_turning=0.0)},
        "mislas": {
            "optimizer": OptimizerSpec(weight_decay=2e-4, head_turning=0.5),
            "loss": LossSpec("mislas", options=(("most", config.retrain.smoothing),)),
            "shift_statistics": config.retrain.shift_statistics,
        },
        "wb": {
            "optimizer": OptimizerSpec(weight_decay=0.1),
            "loss": LossSpec("wb", options=(("share", config.retrain.max_norm),)),
            "sampling_power": 1.0,
            "beta": 0.9999,
        },
    }
    return [replace(retrain, **kinds[config.retrain.kind])]


def step_at(fraction: float, steps: int) -> int:
    """The first step at or after `fraction` of the main schedule."""
    return math.ceil(round(fraction * steps, 6))


def step_bounds(phases: Sequence[Phase], steps: int) -> list[int]:
    """Where each phase starts, and the last one ends. An appended phase has at least one step to save under."""
    starts = [step_at(phase.start, steps) for phase in phases]
    return [*starts, max(step_at(phases[-1].stop, steps), starts[-1] + phases[-1].appended)]


def shared_until(ours: Sequence[Phase], theirs: Sequence[Phase]) -> float:
    """How long two runs that are alike in all else are the same computation."""

    def during(phases: Sequence[Phase], time: float) -> Phase | None:
        current = [phase for phase in phases if phase.start <= time and (time < phase.stop or phase.start == time)]
        return next((p if p.appended else replace(p, start=0.0, stop=1.0) for p in current), None)

    times = sorted({time for phase in (*ours, *theirs) for time in (phase.start, phase.stop)})
    return next((time for time in times if during(ours, time) != during(theirs, time)), times[-1])
