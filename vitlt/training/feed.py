"""Brings data to the step: the whole training set once if it fits on the device, or else a stream of batches."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vitlt.config.models import is_small
from vitlt.data import order, stream
from vitlt.data.preprocess import CROP_DRAWS, InputSpec
from vitlt.methods.phases import MOST_PHASES
from vitlt.models import Variables
from vitlt.system import backend, sharding
from vitlt.system.progress import track
from vitlt.training.plan import Plan, Span
from vitlt.training.step import Batch, Constants, Schedule

_RESIDENT_SHARE = 0.25  # of the device's memory
_CROP_HEADROOM = 1.5  # photographs are stored this much larger than the input, so that crops keep their detail
_DECODED_AT_ONCE = 64
_GPU_STEPS, _CPU_STEPS = 16, 14  # in a dispatch; fourteen keep a CPU's answer to Ctrl-C within about six seconds


def _stored_as(plan: Plan) -> InputSpec:
    """The squares that resident images are kept as. Small images are never enlarged before they are gathered."""
    shapes, size = stream.shapes_of(plan.dataset.train), plan.inputs.size
    if plan.augment.crop == "resized":
        return InputSpec(
            min(int(shapes.max()), round(_CROP_HEADROOM * size)), whole_frame=True, pixel_range=plan.inputs.pixel_range
        )
    return replace(plan.inputs, size=min(int(shapes.max()), size))


def _fits(plan: Plan) -> bool:
    """Resident images pass through the host's memory on their way to the device."""
    needed = len(plan.dataset.train) * 3 * _stored_as(plan).size ** 2
    return needed <= _RESIDENT_SHARE * min(backend.device_memory(), backend.host_memory())


def choose_loading(plan: Plan) -> str:
    if plan.config.data.loading != "auto":
        return plan.config.data.loading
    return "device" if _fits(plan) else "stream"


def _is_resident(plan: Plan, loading: str) -> bool:
    """A run that began on a larger device is sent the same stored squares, a batch at a time."""
    return loading == "device" and (plan.config.data.loading == "device" or _fits(plan))


def _resident_pixels(plan: Plan) -> np.ndarray:
    train, stored = plan.dataset.train, _stored_as(plan)
    if train.pixels is not None:
        return train.pixels
    pixels = np.empty((len(train), stored.size, stored.size, 3), np.uint8)

    def decode(rows: range) -> range:
        pixels[rows] = stream.fitted(plan.dataset, train, rows, stored)
        return rows

    chunks = [range(len(train))[first : first + _DECODED_AT_ONCE] for first in range(0, len(train), _DECODED_AT_ONCE)]
    for _ in track(stream.prefetched(decode, chunks, plan.config.machine.workers), "Loading images", len(chunks)):
        pass
    return pixels


def schedule_of(plan: Plan) -> Schedule:
    """Padded to one length, so that every method fits the same compiled step."""
    spans = plan.spans + plan.spans[-1:] * (MOST_PHASES - len(plan.spans))
    return Schedule(
        np.array([span.start for span in spans], np.int32),  # type: ignore[arg-type]
        np.array([plan.class_weights(span.phase) for span in spans], np.float32),  # type: ignore[arg-type]
        np.array([span.phase.rates for span in spans], np.float32),  # type: ignore[arg-type]
    )


def constants_of(plan: Plan, loading: str, teacher: Variables | None) -> Constants:
    dataset = plan.dataset
    constants = {
        "seed": np.uint32(plan.config.seed),
        "schedule": schedule_of(plan),
        "counts": dataset.counts().astype(np.float32),
        "labels": dataset.train.labels,
        "shapes": stream.shapes_of(dataset.train) if loading == "device" else None,
        "teacher": teacher,
    }
    pixels = sharding.replicate_read_only(_resident_pixels(plan)) if _is_resident(plan, loading) else None
    return Constants(pixels=pixels, **sharding.replicate(constants))


@dataclass(frozen=True)
class Dispatch:
    """How many steps go to the device at once. With `padded`, one program serves any number up to that."""

    steps: int = 1
    padded: bool = False

    def ranges(self, start: int, stop: int, epoch_steps: int) -> list[range]:
        """None crosses the end of an epoch. Unless padded, they have `steps` or one, so two programs cover them."""
        found = []
        while start < stop:
            room = min(self.steps, stop - start, epoch_steps - start % epoch_steps)
            found.append(range(start, start + (room if self.padded or room == self.steps else 1)))
            start = found[-1].stop
        return found


def dispatch_for(plan: Plan, loading: str) -> Dispatch:
    config = plan.config
    if not _is_resident(plan, loading):
        return Dispatch()
    if not backend.on_cpu():
        # A loop of unknown length would make a GPU wait for the host at each step. A fixed one and a single step
        # are different programs that may round differently, so exactness takes single steps.
        return Dispatch() if config.deterministic else Dispatch(_GPU_STEPS)
    # XLA maps its scratch memory anew for each dispatch, which costs ResNet-32 two fifths of a single step. Without
    # batch norm, micro-batches keep it small. A user's own convolutions would run far slower in a loop.
    name = config.model.name
    looped = is_small(name, config.input.size) and plan.has_batch_norm and not config.distill.teacher
    return Dispatch(_CPU_STEPS, padded=True) if looped else Dispatch()


def batches(plan: Plan, span: Span, ranges: Sequence[range], loading: str) -> Generator[Batch]:
    """For each range of steps, their batches stacked. Each process fetches only its own share."""
    size, augment, dispatch = plan.config.batch_size, plan.augment, dispatch_for(plan, loading)
    share, streamed = sharding.own_share(size), not _is_resident(plan, loading)

    def decoded(step: int, rows: np.ndarray) -> np.ndarray:
        if loading == "device" and plan.dataset.train.pixels is not None:
            return plan.dataset.train.pixels[rows]
        if loading == "device" or augment.crop != "resized":
            return stream.fitted(plan.dataset, plan.dataset.train, rows, _stored_as(plan))
        draws = order.random_for(plan.config.seed, order.CROPS, step).random_sample((size, *CROP_DRAWS))[share]
        return stream.random_crops(plan.dataset, rows, draws, plan.inputs.size, augment.min_area, augment.interpolation)

    def load(steps: range) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray | None]:
        slots = np.resize(steps, dispatch.steps).tolist() if dispatch.padded else steps
        rows = np.stack([plan.order.rows(step, span.phase.sampling_power)[share] for step in slots])
        lr = np.array([plan.learning_rate(span, step) for step in slots], np.float32)
        live = np.arange(len(slots)) < len(steps) if dispatch.padded else None
        return rows, lr, decoded(steps[0], rows[0])[None] if streamed else None, live

    loaded = stream.prefetched(load, ranges, plan.config.machine.workers) if streamed else map(load, ranges)
    for rows, lr, pixels, live in loaded:
        pixels_on_device = None if pixels is None else sharding.shard(pixels, 1)
        yield Batch(sharding.shard(rows, 1), sharding.replicate(lr), pixels_on_device, sharding.replicate(live))
