"""The training loop: dispatches steps ahead of the host, and stops between them to log, evaluate and save."""

import itertools
import math
import signal
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import closing
from typing import Any

import jax
import numpy as np

from vitlt.errors import Diverged, Interrupted
from vitlt.runs import checkpoint
from vitlt.runs.folder import RunDir
from vitlt.system import backend, sharding
from vitlt.system.progress import progress_bar
from vitlt.system.signals import stop_requests
from vitlt.training import feed, program, results
from vitlt.training.logs import Logs
from vitlt.training.plan import Plan, Span
from vitlt.training.state import State, entered, to_tree
from vitlt.training.step import Constants, Report, StepSpec, Teacher

_DISPATCHES_BETWEEN_VOTES = 8  # several hosts have to agree to stop, and that makes each of them wait


class Loop:
    def __init__(self, plan: Plan, run: RunDir, state: State, logs: Logs, loading: str, keep: Collection[int]) -> None:
        self.plan, self.run, self.logs, self.loading, self.keep = plan, run, logs, loading, keep
        self.step = int(state.step)
        self.state = sharding.replicate(state)
        self._pending: deque[tuple[Span, range, Report]] = deque()
        self._saved_at = self._clock = time.monotonic()
        self._dispatches = itertools.count(1)
        self._timed = np.zeros(2)  # images and seconds in this epoch

    def train(self, until: int, constants: Constants, teacher: Teacher | None, title: str) -> None:
        """Leaves a checkpoint at `until`, or where a signal stopped it."""
        with stop_requests() as self._signals, progress_bar(title, self.plan.total_steps, self.step) as self._show:
            while self.step < until:
                span = self.plan.span_at(self.step)
                stop = min([until, span.stop, *(step for step in self.keep if step > self.step)])
                if span.phase.appended and self.step == span.start:
                    self.state = sharding.replicate(entered(jax.device_get(self.state), span.phase, self.plan))
                if span.phase.trains:
                    self._train_span(span, stop, constants, program.step_spec(self.plan, span.phase, teacher))
                else:
                    self.step = stop
                    self.state = self.state.replace(step=sharding.replicate(np.int32(stop)))
                self._save()
                if sharding.any_process(bool(self._signals)):
                    raise self._interrupted()

    def _train_span(self, span: Span, stop: int, constants: Constants, spec: StepSpec) -> None:
        plan, per_epoch = self.plan, self.plan.order.steps_per_epoch
        ranges = feed.dispatch_for(plan, self.loading).ranges(self.step, stop, per_epoch)
        programs: dict[int, Any] = {}
        with closing(feed.batches(plan, span, ranges, self.loading)) as batches:
            for steps, batch in zip(ranges, batches, strict=True):
                if len(batch.rows) not in programs:
                    self._catch_up()
                    self._show(self.step, "compiling")
                    programs[len(batch.rows)] = program.compiled_steps(plan, spec, self.state, constants, batch)
                    self._clock = time.monotonic()
                self.state, report = programs[len(batch.rows)](self.state, constants, batch)
                self.step = steps.stop
                self._pending.append((span, steps, report))
                # A GPU is kept busy by reading results late. A CPU gains nothing by it, and answers Ctrl-C later.
                self._catch_up(leave=0 if backend.on_cpu() else 2)
                if self.step in plan.evaluation_steps:
                    self._pause(self._evaluate)
                if self._asked_to_stop():
                    self._save()
                    raise self._interrupted()
                if time.monotonic() - self._saved_at >= plan.config.machine.checkpoint_seconds:
                    self._pause(self._save)

    def _asked_to_stop(self) -> bool:
        free_to_vote = jax.process_count() == 1 or backend.on_cpu()  # a CPU has waited for its steps already
        votes_now = free_to_vote or next(self._dispatches) % _DISPATCHES_BETWEEN_VOTES == 0
        return votes_now and sharding.any_process(bool(self._signals))

    def _pause(self, work: Callable[[], None]) -> None:
        """Work that needs the steps so far to be done, and does not count as training time."""
        self._catch_up()
        work()
        self._clock = time.monotonic()

    def _catch_up(self, leave: int = 0) -> None:
        while len(self._pending) > leave:
            span, steps, report = self._pending.popleft()
            means = report.means()
            if steps.start == 0:
                self.logs.add_samples(0, report.pictures(self.plan.inputs))
            if not math.isfinite(means["loss"]):
                raise self._diverged("loss is", steps.stop)
            now = time.monotonic()
            self._timed += (len(steps) * self.plan.config.batch_size, now - self._clock)
            self._clock = now
            per_epoch, loss, accuracy = self.plan.order.steps_per_epoch, means["loss"], means["accuracy"]
            self._show(steps.stop, f"epoch {steps.stop / per_epoch:.1f}  loss {loss:.3f}  accuracy {accuracy:.1%}")
            if steps.stop % per_epoch == 0 or steps.stop == self.plan.total_steps:
                row = {"step": steps.stop, "epoch": steps.stop / per_epoch, "split": "train"}
                lr = self.plan.learning_rate(span, steps[-1])
                speed = self._timed[0] / max(self._timed[1], 1e-9)
                self.logs.add(row | means | {"lr": lr, "images_per_second": speed})
                self._timed[:] = 0

    def _evaluate(self) -> None:
        results.evaluate(self.plan, self.state.variables, self.plan.watched_split, self.step, self.logs)

    def _save(self) -> None:
        self._catch_up()
        tree = to_tree(self.state)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
            raise self._diverged("weights are", self.step)
        if sharding.is_primary():
            checkpoint.save(self.run, tree)
            checkpoint.prune(self.run, self.keep)
        self._saved_at = time.monotonic()

    def _interrupted(self) -> Interrupted:
        return Interrupted(self._signals[0] if self._signals else signal.SIGTERM)  # or it went to another host

    def _diverged(self, what: str, step: int) -> Diverged:
        saved = self.run.checkpoint_steps()
        kept = f"The last good checkpoint, at step {saved[-1]}, is kept" if saved else "No checkpoint was saved yet"
        return Diverged(
            f"The {what} not finite by step {step}. {kept}. Try a lower --config.optim.lr in a new --workdir."
        )
