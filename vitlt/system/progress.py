"""A progress bar on a terminal, and a plain line now and then when piped. Silent unless logging is at INFO."""

import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

log = logging.getLogger(__name__)
SECONDS_BETWEEN_LINES = 15
_bars = True


class _CurrentStderr(logging.Handler):
    """Looks the stream up for each message, since a progress bar redirects it to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def show_messages(bars: bool = True) -> None:
    """Sets up logging for a command's process. Workers that share a terminal do without bars."""
    global _bars
    _bars = bars
    ours = logging.getLogger("vitlt")
    ours.handlers, ours.propagate = [_CurrentStderr()], False
    ours.setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # orbax narrates every save and restore
    warnings.filterwarnings("ignore", module="PIL")  # what matters about an image is reported by name
    sys.unraisablehook = _report_unraisable


def _report_unraisable(event: "sys.UnraisableHookArgs") -> None:
    # When a save or a restore fails, each of orbax's other arrays still reports back, after the cause was shown.
    if str(event.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(event)


@contextmanager
def progress_bar(title: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yields `update(done, status="")`."""
    if not (_bars and log.isEnabledFor(logging.INFO) and sys.stderr.isatty()):
        yield _plain_lines(title, total)
        return
    columns = [
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TaskProgressColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        TimeRemainingColumn(),
    ]
    with Progress(*columns, console=Console(stderr=True), transient=True, speed_estimate_period=120) as bar:
        task = bar.add_task(title, total=total, completed=done, status="")
        yield lambda done, status="": bar.update(task, completed=done, status=status)


def _plain_lines(title: str, total: int) -> Callable[..., None]:
    first_two: list[tuple[float, int]] = []  # the pace is taken from the second update, to leave out start-up
    printed = time.monotonic()

    def update(done: int, status: str = "") -> None:
        nonlocal printed
        now = time.monotonic()
        if len(first_two) < 2:
            first_two.append((now, done))
        began, done_then = first_two[-1]
        if now - printed >= SECONDS_BETWEEN_LINES:
            printed = now
            pace = (now - began) / (done - done_then) if done > done_then else None
            left = f"{timedelta(seconds=round(pace * (total - done)))} left" if pace else ""
            log.info("  ".join(filter(None, [title, f"{done / total:.0%}", status, left])))

    return update


def track[Item](items: Iterable[Item], title: str, total: int) -> Iterator[Item]:
    with progress_bar(title, total) as update:
        for done, item in enumerate(items, 1):
            yield item
            update(done)
