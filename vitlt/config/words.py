"""The words after the colon in `--config=cifar10_lt:deit_t,drw240`."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ml_collections import ConfigDict

from vitlt.config import best, checks, quick, recipes, registry
from vitlt.config.fields import assign, default_config
from vitlt.config.models import MODELS, pretrained_models, vit_shape
from vitlt.config.recipes import DEFERRED_START, Fields
from vitlt.config.values import parse_value
from vitlt.errors import UserError, suggestion

HELP = """\
words, in any order after the colon:
  model      resnet32  resnet50  deit_t  deit_s  vit_xs
  weights    ce (none)  rw (from the start)  drw (from 80%)  drw160 (from epoch 160 of the full recipe)
  freezing   fr_pe  fr_sa  fr_all: drw with the embedding, the blocks too, or everything frozen; fr_sa160
  loss       la (logit adjustment)  ldam (with drw)  focal
  sampling   rs (balanced from the start)  drs (from 80%)  drs160
  afterwards crt  lws (retrain the head)  posthoc_la  tau_norm (correct it without training)
  recipe     best (our strongest from scratch)  native (a ViT at 32 px)  pretrained (fine-tune ImageNet weights)
  data       equal_size (balanced, with as many images as rho leaves)  val (hold out a tenth)
  values     rho=100  beta=0.999  epochs=30  seed=1  tau=1  distill=RUN
Any other field: the word optim.lr=0.05, or the flag --config.optim.lr=0.05"""

_VALUES = {"rho": "data.rho", "beta": "reweight.beta", "epochs": "epochs", "seed": "seed", "distill": "distill.teacher"}
_START = object()  # stands for the word's start epoch

_WORDS: dict[str, Fields] = {
    "ce": {"loss.name": "ce"} | dict.fromkeys(["reweight.start", "resample.start"]),
    "rw": {"reweight.start": 0.0},
    "drw": {"reweight.start": _START},
    "fr_pe": {"reweight.start": _START, "freeze.start": _START, "freeze.embed": 0.0},
    "fr_sa": {"reweight.start": _START, "freeze.start": _START, "freeze.embed": 0.0, "freeze.backbone": 0.0},
    "fr_all": {"reweight.start": _START, "freeze.start": _START}
    | {"freeze.embed": 0.0, "freeze.backbone": 0.0, "freeze.head": 0.0},
    "la": {"loss.name": "la"},
    "focal": {"loss.name": "focal"},
    "ldam": {"loss.name": "ldam", "model.head": "cosine"},
    "rs": {"resample.start": 0.0},
    "drs": {"resample.start": _START},
    "crt": {"retrain.kind": "crt"},
    "lws": {"retrain.kind": "lws"},
    "posthoc_la": {"correct.kind": "la"},
    "tau_norm": {"correct.kind": "tau_norm"},
    "equal_size": {"data.equal_size": True},
    "val": {"data.validation": 0.1},
}
_RECIPE_WORDS = ("best", "quick", "native", "pretrained")
_METHOD_FIELDS = {"loss.name", "reweight.start", "resample.start", "retrain.kind", "correct.kind"}


def register_word(name: str, fields: Mapping[str, Any]) -> None:
    """Makes `name` a word that sets `fields`, such as `{"freeze.start": 0.5, "freeze.embed": 0.1}`."""
    _WORDS[name] = dict(fields)


def model_words() -> list[str]:
    return [*MODELS, *registry.MODELS]


def split_words(words: str) -> list[str]:
    return [word.strip() for word in re.split(r",(?![^(]*\))", words) if word.strip()]  # (30,60) stays whole


def build(words: str, *, source: str, model: str, rho: float | None = None) -> ConfigDict:
    """The config that `words` ask for on a data source. `model` and `rho` apply unless a word says otherwise."""
    given = split_words(words)
    models = [word for word in given if word in model_words()]
    if len(models) > 1:
        raise UserError(f"'{models[0]}' and '{models[1]}' both choose the model. Keep one.")
    model = models[0] if models else quick.MODEL if "quick" in given else model
    _check_recipe_words(given, model, source)
    others = [word for word in given if word not in (*models, *_RECIPE_WORDS)]

    config = default_config()
    assign(config, {"data.source": source, "data.rho": rho})
    assign(config, recipes.recipe(model, source, native="native" in given, pretrained="pretrained" in given))
    if "best" in given:
        assign(config, best.training_fields(model, source))
    # A word that names a method takes the place of the recipe's own, or the imbalance would be counted twice.
    if not any(_METHOD_FIELDS & set(fields_of(word, config)) for word in others):
        assign(config, best.CORRECTION if "best" in given else quick.CORRECTION if "quick" in given else {})
    if "ldam" in given:  # deferred reweighting is part of LDAM, unless a word gives another start
        config.reweight.start = DEFERRED_START

    setters: dict[str, str] = {}
    # `tau=` goes last, since the other words decide which field it means.
    for word in sorted(others, key=lambda word: word.startswith("tau=")):
        fields = fields_of(word, config)
        for path in fields:
            if path in setters:
                raise UserError(f"'{setters[path]}' and '{word}' both set {path}. Keep one.")
            setters[path] = word
        assign(config, fields)
    checks.remember_given(config, (path for path, word in setters.items() if "=" in word))
    return config


def _check_recipe_words(given: Iterable[str], model: str, source: str) -> None:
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
    values = _VALUES | {"tau": "correct.tau" if config.correct.kind else "loss.tau"}
    if equals and (name in values or "." in name or name in config):
        return {values.get(name, name): parse_value(values.get(name, name), text)}
    if word in registry.LOSSES:
        return {"loss.name": word}

    start = DEFERRED_START
    numbered = re.fullmatch(r"(\D+)(\d+)", word)
    if word not in _WORDS and numbered and _START in _WORDS.get(numbered[1], {}).values():
        name, epoch, length = numbered[1], int(numbered[2]), config.schedule.length
        if epoch >= length:
            raise UserError(
                f"'{word}' starts after the {length} epochs of {config.model.name}'s recipe. Start earlier."
            )
        start = epoch / length
    elif word not in _WORDS:
        known = [*_WORDS, *model_words(), *registry.LOSSES, *_RECIPE_WORDS, *(f"{name}=" for name in values)]
        raise UserError(
            f"Unknown word '{word}'.{suggestion(word.lower(), known)} `vitlt train --help` lists the words."
        )
    return {path: start if value is _START else value for path, value in _WORDS[name].items()}
