"""What a run records as it goes: rows in `metrics.jsonl`, and the same with pictures for TensorBoard."""

import io
import math
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from vitlt.evaluation.metrics import GROUPS, Predictions
from vitlt.runs.folder import Row, RunDir
from vitlt.runs.identity import settings

SCORES = ("top1", "balanced_top1", *GROUPS, "worst_class", "nll", "ece")
_MOST_CLASS_CURVES = 100
_MOST_CONFUSION_ROWS = 1000
_PICTURE_SIDE = 512


def _new_events(run: RunDir) -> Path:
    (run.path / "tensorboard").mkdir(exist_ok=True)
    return run.path / "tensorboard" / f"events.out.tfevents.{time.time_ns()}"


def _append(path: Path, events: list[Event]) -> None:
    # Not EventFileWriter: it writes from a thread, where a full disk would hang the run rather than stop it.
    with path.open("ab") as file:
        for event in events:
            RecordWriter(file).write(event.SerializeToString())


def inherit_events(run: RunDir, donor: RunDir, step: int) -> None:
    """Gives a fork the curves and pictures of the training that it shares, in place of any of its own."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader  # slow to import

    shutil.rmtree(run.path / "tensorboard", ignore_errors=True)
    events: list[Event] = []
    for path in sorted(donor.path.glob("tensorboard/events.out.tfevents.*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            if event.HasField("session_log"):  # the donor resumed here, and repeated what followed
                events = [earlier for earlier in events if earlier.step < event.step]
            elif event.summary.value and event.step <= step and not event.summary.value[0].tag.startswith("_hparams_"):
                events.append(event)
    if events:
        _append(_new_events(run), [Event(file_version="brain.Event:2"), *events])


def _hyperparameters(run: RunDir) -> Summary:
    given = {path: value for path, value in settings(run.record().config).items() if value is not None}
    plain = {path: value if isinstance(value, int | float) else str(value) for path, value in given.items()}
    return hparams_pb(plain, trial_id=run.path.name)


class Logs:
    """Rows past `step` are dropped: a resumed run is about to repeat them. With no run, nothing is written."""

    def __init__(self, run: RunDir | None, step: int, last_step: int, classes: tuple[str, ...]) -> None:
        self._run, self._classes = run, classes
        if run is None:
            return
        # The last step's scores come after its checkpoint, so they are taken again too.
        rows = [row for row in run.metrics(step) if row["split"] == "train" or row["step"] < last_step]
        run.write_metrics(rows)
        undrawn = not (run.path / "tensorboard").exists()
        self._events = _new_events(run)
        self._event(0, file_version="brain.Event:2")
        # TensorBoard forgets what it holds from this step on, so a repeated stretch is not drawn twice.
        self._event(step + 1, session_log=SessionLog(status=SessionLog.START))
        self._event(step, summary=_hyperparameters(run))
        for row in rows if undrawn else ():
            self._draw(row)

    def add(self, row: Row) -> None:
        if self._run:
            self._run.append_metrics(row)
            self._draw(row)

    def add_scores(self, step: int, epoch: float, split: str, scores: Row, predictions: Predictions) -> None:
        self.add({"step": step, "epoch": epoch, "split": split} | {name: scores[name] for name in SCORES})
        recalls = zip(self._classes, scores["per_class"], strict=True)
        if len(self._classes) <= _MOST_CLASS_CURVES:
            self._scalars(step, {f"{split}_per_class/{name}": recall for name, recall in recalls})
        classes = len(self._classes)
        shares = predictions.confusion(np.arange(classes), pooled=math.ceil(classes / _MOST_CONFUSION_ROWS))
        self.add_picture(step, f"{split}/confusion", 1 - shares)
        bars = np.linspace(1, 0, 100)[:, None] >= np.array([recall or 0 for recall in scores["per_class"]])
        self.add_picture(step, f"{split}/per_class", bars, stretch=True)

    def add_samples(self, step: int, images: np.ndarray) -> None:
        side = math.isqrt(len(images))
        grid = images[: side**2].reshape(side, side, *images.shape[1:]).swapaxes(1, 2)
        self.add_picture(step, "train/augmented", grid.reshape(side * images.shape[1], -1, 3))

    def add_picture(self, step: int, tag: str, values: np.ndarray, stretch: bool = False) -> None:
        """`values` are from 0 to 1."""
        picture = Image.fromarray((255 * values.clip(0, 1)).astype(np.uint8)).convert("RGB")
        zoom = max(1, _PICTURE_SIDE // picture.width)
        height = _PICTURE_SIDE // 2 if stretch else zoom * picture.height
        picture.resize((zoom * picture.width, height), Image.Resampling.NEAREST).save(png := io.BytesIO(), "PNG")
        image = Summary.Image(height=height, width=zoom * picture.width, encoded_image_string=png.getvalue())
        self._event(step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def _draw(self, row: Row) -> None:
        values = {
            f"{row['split']}/{name}": value for name, value in row.items() if name not in ("step", "epoch", "split")
        }
        self._scalars(row["step"], values)

    def _scalars(self, step: int, values: dict[str, float | None]) -> None:
        scalars = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items() if value is not None]
        self._event(step, summary=Summary(value=scalars))

    def _event(self, step: int, **content: Any) -> None:
        if self._run:
            _append(self._events, [Event(wall_time=time.time(), step=step, **content)])
