"""What a run records as it goes: rows in `metrics.jsonl`, and the same with pictures for TensorBoard."""

import io
import math
import time
from typing import Any

import numpy as np
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from vitlt.evaluation.metrics import GROUPS, Predictions
from vitlt.runs.folder import Row, RunDir

SCORES = ("top1", "balanced_top1", *GROUPS)
_MOST_CLASS_CURVES = 100
_MOST_CONFUSION_ROWS = 1000
_PICTURE_SIDE = 512


class Logs:
    """Rows past `step` are dropped: a resumed run is about to repeat them. With no run, nothing is written."""

    def __init__(self, run: RunDir | None, step: int, last_step: int, classes: tuple[str, ...]) -> None:
        self._run, self._classes = run, classes
        if run is None:
            return
        # The last step's scores come after its checkpoint, so they are taken again too.
        rows = [row for row in run.metrics(step) if row["split"] == "train" or row["step"] < last_step]
        run.write_metrics(rows)
        folder = run.path / "tensorboard"
        forked = not folder.exists()
        folder.mkdir(exist_ok=True)
        self._events = folder / f"events.out.tfevents.{time.time_ns()}"
        self._event(0, file_version="brain.Event:2")
        # TensorBoard forgets what it holds from this step on, so a repeated stretch is not drawn twice.
        self._event(step + 1, session_log=SessionLog(status=SessionLog.START))
        for row in rows if forked else ():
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
        # Not EventFileWriter: it writes from a thread, where a full disk would hang the run rather than stop it.
        if self._run:
            with self._events.open("ab") as file:
                RecordWriter(file).write(Event(wall_time=time.time(), step=step, **content).SerializeToString())
