"""How a config field is declared: its default, its description, the values it takes and when it acts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple


class Rule(NamedTuple):
    """A test of a value, or of a whole config, and the same in words."""

    holds: Callable[[Any], Any]
    text: str


@dataclass(frozen=True)
class Field:
    value: Any  # the default; or the type, for a field that is blank by default and may stay so
    about: str
    range: Rule | None = None
    needs: Rule | None = None  # without which the field has no effect: it is blanked, or refused if the user gave it

    @property
    def optional(self) -> bool:
        return isinstance(self.value, type)

    @property
    def default(self) -> Any:
        return None if self.optional else self.value

    @property
    def kind(self) -> type:
        return self.value if self.optional else type(self.value)


def one_of(*names: str) -> Rule:
    return Rule(names.__contains__, "one of " + ", ".join(names))


def triple(rule: Rule) -> Rule:
    return Rule(lambda values: len(values) == 3 and all(map(rule.holds, values)), f"three numbers, each {rule.text}")


def between(low: int, high: int) -> Rule:
    return Rule(lambda x: low <= x <= high, f"from {low} to {high}")


def where(path: str, *values: Any) -> Rule:
    return Rule(lambda config: config[path] in values, f"{path}={' or '.join(map(str, values))}")


def once_set(path: str, text: str) -> Rule:
    return Rule(lambda config: config[path] is not None, text)


def above_zero(path: str) -> Rule:
    return Rule(lambda config: config[path], f"{path} above 0")


FINITE = Rule(math.isfinite, "a finite number")
POSITIVE = Rule(lambda x: 0 < x < math.inf, "above 0")
NOT_NEGATIVE = Rule(lambda x: 0 <= x < math.inf, "0 or more")
BELOW_ONE = Rule(lambda x: 0 <= x < 1, "at least 0 and below 1")
UP_TO_ONE = between(0, 1)
SHARE = Rule(lambda x: 0 < x <= 1, "above 0 and at most 1")
