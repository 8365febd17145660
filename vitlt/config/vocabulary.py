"""The built-in words: what each means, and the fields that it sets."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from vitlt.config.models import MODELS
from vitlt.config.recipes import DEFERRED_START, Fields

HELP = f"""\
words, in any order after the colon:
{textwrap.fill("  ".join(MODELS), 116, initial_indent="  model      ", subsequent_indent=13 * " ")}
  weights    ce (none)  rw (from the start)  drw (from 80%)  drw160 (from epoch 160 of the full recipe)
  freezing   fr_pe  fr_sa  fr_all: drw with the embedding, the blocks too, or everything frozen; fr_sa160
  loss       la (logit adjustment)  ldam (with drw)  focal  proco (contrastive)  sade (three experts)
  sampling   rs (balanced from the start)  drs (from 80%)  drs160
  afterwards crt  lws  mislas  wb (retrain the head)  posthoc_la  tau_norm (correct it without training)
  others     sam (sharpness-aware steps)  deit_lt (a token for distill=RUN)  lift (adapters, with pretrained)
  recipe     best (our strongest from scratch)  quick (a small CNN that trains in a few passes)
             native (a ViT at 32 px)  pretrained (fine-tune published weights)
  data       equal_size (balanced, with as many images as rho leaves)  step (classes of two sizes)
             val (hold out a tenth)  balanced_val (validate on images that rho leaves out)
  values     rho=100  beta=0.999  epochs=30  seed=1  tau=1  distill=RUN
Any other field: the word optim.lr=0.05, or the flag --config.optim.lr=0.05"""

RECIPE_WORDS = ("best", "quick", "native", "pretrained")
VALUES = {"rho": "data.rho", "beta": "reweight.beta", "epochs": "epochs", "seed": "seed", "distill": "distill.teacher"}
START = object()  # stands for the word's start epoch


@dataclass(frozen=True)
class Word:
    about: str
    fields: Fields  # no other word may set these
    defaults: Callable[[Fields], Fields] = lambda recipe: {}  # changes to the recipe, which other words overrule


def _freezing(what: str, *components: str) -> Word:
    frozen = {f"freeze.{name}": 0.0 for name in components}
    about = f"Deferred reweighting, with {what} frozen from when it starts."
    return Word(about, {"reweight.start": START, "freeze.start": START} | frozen)


def _mislas_defaults(recipe: Fields) -> Fields:
    mixup = {} if recipe["augment.mixup"] or recipe["augment.cutmix"] else {"augment.mixup": 1.0}
    return mixup | {"retrain.shift_statistics": recipe["data.source"] != "cifar10"}  # as its authors have it


def _weight_balancing_defaults(recipe: Fields) -> Fields:
    """Its authors' decay is for SGD. Other optimisers' is on another scale, and stays."""
    return {"retrain.lr": 0.01} | ({"optim.weight_decay": 5e-3} if recipe["optim.name"] == "sgd" else {})


# Smoothing gives each class a floor, which an adjusted loss multiplies by up to rho for the rare ones.
_UNSMOOTHED: Fields = {"loss.smoothing": 0.0}
_LIFT_DEFAULTS: Fields = _UNSMOOTHED | {
    "loss.name": "la",
    "batch_size": 128,
    "optim.name": "sgd",
    "optim.lr": 0.01,
    "optim.weight_decay": 5e-4,
    "optim.clip": None,
    "schedule.warmup": 0,
}

WORDS = {
    "ce": Word(
        "Cross-entropy, with no correction for imbalance.",
        {"loss.name": "ce", "reweight.start": None, "resample.start": None},
    ),
    "rw": Word("Reweighting: rarer classes weigh more in the loss, from the start.", {"reweight.start": 0.0}),
    "drw": Word("Deferred reweighting: rarer classes weigh more, late in training.", {"reweight.start": START}),
    "fr_pe": _freezing("the patch embedding", "embed"),
    "fr_sa": _freezing("all but the head", "embed", "backbone"),
    "fr_all": _freezing("the whole model", "embed", "backbone", "head"),
    "la": Word("Logit adjustment: the loss adds each class's log frequency to its logit.", {"loss.name": "la"}),
    "focal": Word("The focal loss, which discounts images that are already classified well.", {"loss.name": "focal"}),
    "ldam": Word(
        "A cosine head with larger margins for rarer classes, and deferred reweighting.",
        {"loss.name": "ldam", "model.head": "cosine"},
        lambda recipe: {"reweight.start": DEFERRED_START},
    ),
    "proco": Word(
        "ProCo: logit adjustment, and a contrastive loss on two more views of each image.",
        {"loss.name": "proco"},
        lambda recipe: _UNSMOOTHED,
    ),
    "sade": Word(
        "SADE: three experts on a shared trunk, for long-tailed, balanced and reversed class frequencies.",
        {"loss.name": "sade", "model.experts": 3, "model.head": "cosine"},
        lambda recipe: _UNSMOOTHED,
    ),
    "sam": Word(
        "Sharpness-aware minimisation: each step descends the gradient that is found a little way uphill.",
        {},
        lambda recipe: {"optim.sam": 0.05},
    ),
    "deit_lt": Word(
        "DeiT-LT: a second token and head learn a teacher's labels, with deferred reweighting.",
        {"model.dist_token": True},
        lambda recipe: {"reweight.start": DEFERRED_START},
    ),
    "lift": Word(
        "LIFT: small adapters and a cosine head are trained in a frozen pretrained ViT, with logit adjustment.",
        {"model.head": "cosine"},
        lambda recipe: _LIFT_DEFAULTS | {"model.adapter_width": 0},
    ),
    "rs": Word("Re-sampling: every class is drawn equally often, from the start.", {"resample.start": 0.0}),
    "drs": Word("Deferred re-sampling: classes are drawn equally often, late in training.", {"resample.start": START}),
    "crt": Word("Classifier retraining: a fresh head is then trained on balanced samples.", {"retrain.kind": "crt"}),
    "lws": Word("A scale for each class's logit is then learnt on balanced samples.", {"retrain.kind": "lws"}),
    "mislas": Word(
        "MiSLAS: mixup, and then the head is tuned on balanced samples, with more label smoothing for larger classes.",
        {"retrain.kind": "mislas"},
        _mislas_defaults,
    ),
    "wb": Word(
        "Weight balancing: weight decay, and then the head is tuned with class weights and a cap on its norms.",
        {"retrain.kind": "wb"},
        _weight_balancing_defaults,
    ),
    "posthoc_la": Word("Each class's log frequency is subtracted from its trained bias.", {"correct.kind": "la"}),
    "tau_norm": Word("Each class's trained weights are divided by their norm.", {"correct.kind": "tau_norm"}),
    "equal_size": Word("A balanced training set that is as large as the long tail.", {"data.equal_size": True}),
    "step": Word("Half of the classes keep their size, and the others are cut to 1/ρ of it.", {"data.profile": "step"}),
    "val": Word("A tenth of the training images is held out for validation.", {"data.validation": 0.1}),
    "balanced_val": Word(
        "Validation is on a balanced set of the images that the long tail left out.",
        {"data.validation": 0.1, "data.balanced_validation": True},
    ),
}


def with_epoch(word: str) -> tuple[str, int] | None:
    """The two parts of a word such as `drw160`."""
    numbered = re.fullmatch(r"(\D+)(\d+)", word)
    if numbered and numbered[1] in WORDS and START in WORDS[numbered[1]].fields.values():
        return numbered[1], int(numbered[2])
    return None


def is_built_in(word: str) -> bool:
    return word in (*WORDS, *MODELS, *RECIPE_WORDS) or bool(with_epoch(word))
