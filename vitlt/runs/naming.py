"""A readable name for a run: its main choices, each value that departs from its recipe, and a digest."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vitlt.config import quick, registry
from vitlt.config.fields import COMPONENTS
from vitlt.config.models import MODELS, pretrained_models
from vitlt.config.schema import FIELDS
from vitlt.config.vocabulary import WORDS
from vitlt.config.words import model_words, recipe_fields
from vitlt.runs.identity import digest, ingredients, settings

_FREEZES = {(0, 1, 1): "fr_pe", (0, 0, 1): "fr_sa", (0, 0, 0): "fr_all"}
_LONGEST_DEPARTURES = 100  # characters; file systems limit a name to 255 bytes, and Windows a whole path to 260
_ADDITIONS = ("optim.sam", "model.adapter_width")  # by which the words that only have them as defaults are known
_MAIN = """seed data.source data.rho data.equal_size model.name loss.name reweight.start reweight.beta resample.start
freeze.start retrain.kind correct.kind data.loading"""


def describe(config: ConfigDict) -> str:
    """The main choices, in the words that make them, and then the values that those words would not give."""

    def from_epoch(start: float | None, at_once: str, deferred: str) -> str | None:
        return None if start is None else f"{deferred}{start * config.schedule.length:.0f}" if start else at_once

    freeze = _FREEZES.get(tuple(config.freeze[name] for name in COMPONENTS), "slow")
    together = config.freeze.start is not None and config.freeze.start == config.reweight.start
    method = [
        config.loss.name if config.loss.name != "ce" else None,
        None if together else from_epoch(config.reweight.start, "rw", "drw"),
        from_epoch(config.freeze.start, f"{freeze}0", freeze),
        config.reweight.beta is not None and f"beta{config.reweight.beta:g}",
        from_epoch(config.resample.start, "rs", "drs"),
        config.retrain.kind,
        {"la": "posthoc_la"}.get(config.correct.kind, config.correct.kind),
    ]
    shown = {*_MAIN.split(), *(f"freeze.{name}" for name in COMPONENTS if freeze != "slow")}
    shown |= {"epochs"} if config.epochs != config.schedule.length else set()
    departures = min(_departures(config, shown), key=len)
    parts: list[Any] = [
        config.data.source,
        config.data.rho and f"rho{config.data.rho:g}",
        config.data.equal_size and "equal_size",
        config.model.name,
        *(method if any(method) else ["ce"]),
        "-".join(departures)[:_LONGEST_DEPARTURES],
        "epochs" in shown and f"{config.epochs}epochs",
        f"seed{config.seed}",
    ]
    return "-".join(filter(None, parts))


def _departures(config: ConfigDict, shown: set[str]) -> Iterator[list[str]]:
    """For each recipe that the run may have started from, the words and values that lead from it to the run."""
    model, fields = config.model.name, FIELDS | registry.own_fields(config)
    values = {path: config[path] for path in settings(config)}
    if model not in model_words():  # its recipe is in a file that has not been run
        yield []
        return
    recipes = [["quick"]] if model == quick.MODEL else [["best"], ["native"]] if model in MODELS else []
    recipes += [["pretrained"]] if config.model.pretrained and model in pretrained_models() else []
    for recipe in [[], *recipes]:
        usual, correction = recipe_fields(model, config.data.source, recipe)
        usual = {path: field.default for path, field in fields.items()} | usual | {"data.source": config.data.source}
        usual |= correction if all(values[path] == correction[path] for path in shown & set(correction)) else {}
        words = list(recipe)
        for name, word in reversed(WORDS.items()):  # so that `balanced_val` is tried before `val`
            own = word.defaults(usual) | word.fields
            marks = word.fields | {p: v for p, v in own.items() if p in _ADDITIONS}
            if all(values[p] == v for p, v in marks.items()) and any(usual[p] != v for p, v in marks.items()):
                words += [] if shown & set(marks) else [name]
                usual |= own
        # A blank field that cannot be blank by choice is one that has no effect.
        chosen = {path: value for path, value in values.items() if value is not None or _is_optional(path)}
        yield words + [_spelt(p, value) for p, value in chosen.items() if p not in shown and value != usual.get(p)]


def _is_optional(path: str) -> bool:
    return path in FIELDS and FIELDS[path].optional and not FIELDS[path].needs


def _spelt(path: str, value: Any) -> str:
    if path in ("loss.tau", "correct.tau") or path == "epochs":
        return f"{value}epochs" if path == "epochs" else f"tau{value:g}"
    if path in ("distill.teacher", "model.pretrained") and value:
        value = Path(value).name[-30:]
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return f"{path}={re.sub(r'[^A-Za-z0-9.+-]+', '_', text).strip('_')}"


def _ending(config: ConfigDict) -> str:
    chosen = {path: value for path, value in settings(config).items() if value is not None}
    return f"-seed{config.seed}-{digest([chosen, ingredients(config)])[:8]}"


def is_name_of(name: str, config: ConfigDict) -> bool:
    """The digest at the end decides, since the readable part may differ from one version to the next."""
    return name.startswith(f"{config.data.source}-") and name.endswith(_ending(config))


def folder_name(config: ConfigDict, within: Path | None = None) -> str:
    """Runs that differ in anything get different names. One with a folder or a JSON file `within` keeps its name."""
    ending = _ending(config)
    for entry in sorted(Path(within).glob(f"{config.data.source}-*{ending}*")) if within else ():
        if (name := entry.name.removesuffix(".json")).endswith(ending):
            return name
    return describe(config).removesuffix(f"-seed{config.seed}") + ending
