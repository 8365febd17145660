"""The words after the colon in `--config=cifar10_lt:deit_t,drw240`."""

import re
from collections.abc import Collection

from ml_collections import ConfigDict

from vitlt.config import best, checks, quick, recipes, registry
from vitlt.config.fields import assign, default_config, flatten
from vitlt.config.models import MODELS, pretrained_models, vit_shape
from vitlt.config.recipes import DEFERRED_START, Fields
from vitlt.config.values import parse_value
from vitlt.config.vocabulary import HELP, RECIPE_WORDS, START, VALUES, WORDS, with_epoch
from vitlt.errors import UserError, suggestion

__all__ = ["HELP", "build", "fields_of", "model_words", "recipe_fields", "split_words"]

_METHOD_FIELDS = {"loss.name", "reweight.start", "resample.start", "retrain.kind", "correct.kind"}
_FINE_TUNING_CORRECTION: Fields = {"loss.name": "la"}


def model_words() -> list[str]:
    return [*MODELS, *registry.MODELS]


def split_words(words: str) -> list[str]:
    return [word.strip() for word in re.split(r",(?![^(]*\))", words) if word.strip()]  # (30,60) stays whole


def recipe_fields(model: str, source: str, words: Collection[str]) -> tuple[Fields, Fields]:
    """What the recipe words among `words` set, and their correction for imbalance."""
    fields = recipes.recipe(model, source, native="native" in words, pretrained="pretrained" in words)
    if "best" in words:
        return fields | best.training_fields(model, source), best.CORRECTION
    return fields, best.CORRECTION if "quick" in words else {}


def build(words: str, *, source: str, model: str, rho: float | None = None, pretrained: bool = False) -> ConfigDict:
    """The config that `words` ask for on a data source. `model` and `rho` apply unless a word says otherwise.

    With `pretrained`, words that name no model or recipe fine-tune `model`, with logit adjustment unless they name a
    method.
    """
    given = split_words(words)
    models = [word for word in given if word in model_words()]
    if len(models) > 1:
        raise UserError(f"'{models[0]}' and '{models[1]}' both choose the model. Keep one.")
    model = models[0] if models else quick.MODEL if "quick" in given else model
    others = [word for word in given if word not in (*models, *RECIPE_WORDS)]
    by_default = pretrained and not models and set(given) & set(RECIPE_WORDS) <= {"pretrained"}
    given += ["pretrained"] * by_default
    _check_recipe_words(given, model, source)

    config = default_config()
    fields, correction = recipe_fields(model, source, given)
    assign(config, {"data.source": source, "data.rho": rho} | fields)
    recipe = flatten(config)
    defaults = {path: value for word in others if word in WORDS for path, value in WORDS[word].defaults(recipe).items()}
    named = set(defaults).union(*(fields_of(word, config) for word in others if not _sets_an_option(word)))
    # A word that names a method takes the place of the recipe's own, or the imbalance would be counted twice.
    if not named & _METHOD_FIELDS:
        assign(config, _FINE_TUNING_CORRECTION if by_default else correction)
    assign(config, defaults)

    setters: dict[str, str] = {}
    for word in sorted(others, key=_sets_an_option):
        fields = fields_of(word, config)
        for path in fields:
            if path in setters:
                raise UserError(f"'{setters[path]}' and '{word}' both set {path}. Keep one.")
            setters[path] = word
        assign(config, fields)
    checks.remember_given(config, (path for path, word in setters.items() if "=" in word))
    return config


def _sets_an_option(word: str) -> bool:
    """Such a word goes last, since the others decide which field it means, and of what type."""
    return word.startswith(("tau=", "loss.")) and not word.startswith("loss.name=")


def _check_recipe_words(given: Collection[str], model: str, source: str) -> None:
    if "best" in given and (other := next((word for word in given if word in ("quick", "native", "pretrained")), None)):
        raise UserError(f"'best' and '{other}' both choose the recipe. Keep one.")
    if "quick" in given and model != quick.MODEL:
        raise UserError(f"'quick' and '{model}' both choose the model. Keep one.")
    if "native" in given and (not vit_shape(model) or source not in recipes.NATIVE_SIZES):
        raise UserError("'native' is for a ViT on CIFAR or the digits. Otherwise set --config.input.size.")
    if "pretrained" in given and model not in pretrained_models():
        raise UserError(f"{model} has no pretrained weights. Use one of {', '.join(pretrained_models())}.")


def fields_of(word: str, config: ConfigDict) -> Fields:
    """What a word sets. Models and recipes are chosen before this, by `build`."""
    name, equals, text = word.partition("=")
    values = VALUES | {"tau": "correct.tau" if config.correct.kind else "loss.tau"}
    if equals and (name in values or "." in name or name in config):
        return {values.get(name, name): parse_value(values.get(name, name), text, config)}
    if word in registry.LOSSES:
        return {"loss.name": word}
    if word in registry.WORDS:
        return registry.WORDS[word]

    start = DEFERRED_START
    if numbered := with_epoch(word):
        (name, epoch), length = numbered, config.schedule.length
        if epoch >= length:
            raise UserError(
                f"'{word}' starts after the {length} epochs of {config.model.name}'s recipe. Start earlier."
            )
        start = epoch / length
    elif word not in WORDS:
        known = [*WORDS, *model_words(), *registry.LOSSES, *registry.WORDS, *RECIPE_WORDS, *(f"{n}=" for n in values)]
        raise UserError(
            f"Unknown word '{word}'.{suggestion(word.lower(), known)} `vitlt train --help` lists the words."
        )
    return {path: start if value is START else value for path, value in WORDS[name].fields.items()}
