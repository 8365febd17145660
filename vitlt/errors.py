"""The errors that a user can cure. Commands print them without a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class UserError(Exception):
    """Bad input. The message names the cause and the cure."""


class Diverged(UserError):
    """The loss or the weights stopped being finite."""


class Interrupted(Exception):
    """A signal stopped training, after a checkpoint was written."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def suggestion(given: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or nothing if none is close."""
    matches = get_close_matches(given, list(known), n=1)
    return f" Did you mean '{matches[0]}'?" if matches else ""


def itemise(heading: str, items: Sequence[str], most: int | None = 20) -> str:
    shown = list(items[:most])
    more = [f"and {len(items) - len(shown):,} more"] if len(shown) < len(items) else []
    return "\n  ".join([f"{heading} ({len(items):,}):", *shown, *more])
