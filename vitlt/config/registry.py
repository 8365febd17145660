"""The losses, models and words that users' code has added. `extending.py` adds them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ml_collections import ConfigDict

from vitlt.config.rules import Field


@dataclass(frozen=True)
class UserCode:
    function: Callable[..., Any]
    digest: Callable[[], str]
    fields: Mapping[str, Field]  # its hyperparameters, by name
    recipe: str = ""  # of a model
    splittable: bool = False  # of a loss

    def own(self, options: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        """Those of a spec's options that this code declared."""
        return {name: value for name, value in options if name in self.fields}


LOSSES: dict[str, UserCode] = {}
MODELS: dict[str, UserCode] = {}
WORDS: dict[str, dict[str, Any]] = {}
KINDS = {"loss": LOSSES, "model": MODELS}  # by the config's section


def _used(config: ConfigDict) -> dict[str, UserCode]:
    return {kind: known[config[kind].name] for kind, known in KINDS.items() if config[kind].name in known}


def own_fields(config: ConfigDict) -> dict[str, Field]:
    """The fields that the config's loss and model declare, by path."""
    return {f"{kind}.{name}": field for kind, code in _used(config).items() for name, field in code.fields.items()}


def all_own_fields() -> dict[str, Field]:
    codes = [(kind, code) for kind, known in KINDS.items() for code in known.values()]
    return {f"{kind}.{name}": field for kind, code in codes for name, field in code.fields.items()}


def code_digests(config: ConfigDict) -> dict[str, str]:
    """Part of a run's identity, so that edited code never gets an old result."""
    return {kind: code.digest() for kind, code in _used(config).items()}
