"""Turns a config into its checked, canonical form: equal computations get equal configs."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vitlt.config import recipes, registry
from vitlt.config.fields import COMPONENTS, assign, default_config, flatten, from_json
from vitlt.config.models import MODELS, ResNet, pretrained_models, vit_shape
from vitlt.errors import UserError

Rule = tuple[Callable[[Any], bool], str]

SOURCES = ("cifar10", "cifar100", "digits", "imagenet", "imagenet_lt", "custom")


def _one_of(*names: str) -> Rule:
    return names.__contains__, "one of " + ", ".join(names)


def _triple(rule: Rule) -> Rule:
    return lambda values: len(values) == 3 and all(map(rule[0], values)), f"three numbers, each {rule[1]}"


_POSITIVE: Rule = (lambda x: 0 < x < math.inf, "above 0")
_NOT_NEGATIVE: Rule = (lambda x: 0 <= x < math.inf, "0 or more")
_BELOW_ONE: Rule = (lambda x: 0 <= x < 1, "at least 0 and below 1")
_UP_TO_ONE: Rule = (lambda x: 0 <= x <= 1, "from 0 to 1")
_SHARE: Rule = (lambda x: 0 < x <= 1, "above 0 and at most 1")

_RANGES: dict[Rule, str] = {
    _POSITIVE: "epochs batch_size data.repeats input.size model.patch optim.lr optim.lr_batch optim.eps optim.clip "
    "data.passes augment.full_passes optim.memory schedule.length schedule.drop_factor retrain.length retrain.lr "
    "machine.micro_batch machine.workers machine.evaluations",
    _NOT_NEGATIVE: "augment.pad augment.randaugment augment.mixup augment.cutmix optim.weight_decay schedule.warmup "
    "schedule.warmup_lr schedule.final_lr loss.tau loss.gamma loss.margin correct.tau "
    "freeze.embed freeze.backbone freeze.head machine.checkpoint_seconds",
    _BELOW_ONE: "data.validation model.drop_path optim.momentum loss.smoothing "
    "reweight.start reweight.beta resample.start freeze.start",
    _UP_TO_ONE: "augment.jitter augment.erase resample.power distill.share",
    _SHARE: "input.eval_crop augment.min_area",
    (lambda x: 0 < x < 1, "above 0 and below 1"): "data.test",
    (lambda x: 0 <= x < 2**32, "from 0 to 4294967295"): "seed",
    (lambda x: 1 <= x < math.inf, "1 or more: it is the largest class's size over the smallest's"): "data.rho",
    (lambda x: 0 <= x <= 10, "from 0 to 10"): "augment.magnitude",
    (lambda epochs: all(isinstance(e, int) and e > 0 for e in epochs), "a list of epochs"): "schedule.drops",
    _triple(_UP_TO_ONE): "input.mean",
    _triple(_POSITIVE): "input.std",
    _one_of("auto", "float32", "bfloat16"): "precision",
    _one_of(*SOURCES): "data.source",
    _one_of("auto", "device", "stream"): "data.loading",
    _one_of("patch", "conv", "deep"): "model.stem",
    _one_of("token", "mean"): "model.pool",
    _one_of("linear", "cosine"): "model.head",
    _one_of("none", "pad", "resized"): "augment.crop",
    _one_of("bicubic", "bilinear"): "augment.interpolation",
    _one_of("sgd", "adamw", "muon", "normed_muon"): "optim.name",
    _one_of("cosine", "linear", "steps"): "schedule.kind",
    _one_of("crt", "lws"): "retrain.kind",
    _one_of("la", "tau_norm"): "correct.kind",
}

# A field that is blank by default may stay so. Beta is filled in when it is needed.
_OPTIONAL = {path for path, value in flatten(default_config()).items() if value is None}

# Fields that only act under a condition. Otherwise they are blanked, or refused if the user gave them.
_CONDITIONS: list[tuple[str, Callable[[ConfigDict], bool], str]] = [
    (
        "data.test data.path_column data.label_column data.group_column",
        lambda c: c.data.source == "custom",
        "your own data",
    ),
    ("data.skip_unreadable", lambda c: c.data.source not in recipes.NATIVE_SIZES, "image files"),
    ("input.eval_crop", lambda c: not c.input.whole_frame, "input.whole_frame=False"),
    ("model.patch model.drop_path model.stem model.pool", lambda c: bool(vit_shape(c.model.name)), "a built-in ViT"),
    (
        "machine.remat",
        lambda c: c.model.name in MODELS and isinstance(MODELS[c.model.name].shape, ResNet),
        "a built-in ResNet",
    ),
    ("augment.pad", lambda c: c.augment.crop == "pad", "augment.crop=pad"),
    ("augment.min_area", lambda c: c.augment.crop == "resized", "augment.crop=resized"),
    ("augment.magnitude", lambda c: bool(c.augment.randaugment), "augment.randaugment above 0"),
    (
        "augment.full_passes",
        lambda c: any(c.augment[name] for name in ("randaugment", "erase", "mixup", "cutmix")),
        "RandAugment, erasing, mixup or CutMix",
    ),
    ("optim.weight_decay", lambda c: c.optim.memory is None, "optim.memory=None"),
    ("optim.momentum", lambda c: c.optim.name in ("sgd", "normed_muon"), "optim.name=sgd or normed_muon"),
    ("optim.nesterov", lambda c: c.optim.name == "sgd", "optim.name=sgd"),
    ("optim.eps", lambda c: c.optim.name != "sgd", "optim.name=adamw or muon"),
    ("schedule.drops schedule.drop_factor", lambda c: c.schedule.kind == "steps", "schedule.kind=steps"),
    ("schedule.final_lr", lambda c: c.schedule.kind != "steps", "a cosine or linear schedule"),
    ("schedule.warmup_lr", lambda c: bool(c.schedule.warmup), "schedule.warmup above 0"),
    ("loss.tau", lambda c: c.loss.name == "la", "la, posthoc_la or tau_norm"),
    ("loss.gamma", lambda c: c.loss.name == "focal", "focal"),
    ("loss.margin", lambda c: c.loss.name == "ldam", "ldam"),
    ("distill.share", lambda c: c.distill.teacher is not None, "distill=RUN"),
    ("reweight.beta reweight.whole_target", lambda c: c.reweight.start is not None, "reweighting, such as rw or drw"),
    ("resample.power", lambda c: c.resample.start is not None, "rs or drs"),
    ("freeze.embed freeze.backbone freeze.head", lambda c: c.freeze.start is not None, "freeze.start"),
    ("retrain.length retrain.lr", lambda c: c.retrain.kind is not None, "crt or lws"),
    ("correct.tau", lambda c: c.correct.kind is not None, "posthoc_la or tau_norm"),
]

_GIVEN = "given"


def remember_given(config: ConfigDict, paths: Iterable[str]) -> None:
    """Notes the fields that the user set by name, which must not turn out to have no effect."""
    with config.unlocked():
        config[_GIVEN] = (*given_fields(config), *paths)


def given_fields(config: ConfigDict) -> tuple[str, ...]:
    return config.get(_GIVEN, ())


def resolve(config: ConfigDict) -> ConfigDict:
    fields = config.to_dict()
    given = fields.pop(_GIVEN, ())
    config = from_json(fields)
    optional = set(_OPTIONAL)
    if config.reweight.start is not None and config.reweight.beta is None:
        config.reweight.beta = recipes.default_beta(config.model.name, config.data.source, config.data.rho)
    if config.distill.teacher is not None:
        config.distill.teacher = str(Path(config.distill.teacher).expanduser())
    for paths, applies, needs in _CONDITIONS:
        for path in () if applies(config) else paths.split():
            if path in given and config[path] is not None:
                raise UserError(f"{path} has no effect without {needs}. Drop it, or add that.")
            assign(config, {path: None})
            optional.add(path)
    _check_ranges(flatten(config), optional)
    _check_combinations(config)
    return config


def _check_ranges(values: dict[str, Any], optional: set[str]) -> None:
    for path, value in values.items():
        if value is None and path not in optional:
            raise UserError(f"{path} needs a value.")
    ranges = _RANGES | {
        _one_of(*MODELS, *registry.MODELS): "model.name",
        _one_of("ce", "la", "focal", "ldam", *registry.LOSSES): "loss.name",
    }
    for (holds, expected), paths in ranges.items():
        for path in paths.split():
            try:
                valid = values[path] is None or holds(values[path])
            except TypeError:
                valid = False
            if not valid:
                raise UserError(f"{path} is {values[path]!r}, but must be {expected}.")


def corrections(config: ConfigDict) -> list[str]:
    """The ways in which a run already favours its rare classes."""
    frozen_from = config.freeze.start if all(config.freeze[name] == 0 for name in COMPONENTS) else 1.0
    found = {
        "reweighting": config.reweight.start is not None and config.reweight.start < frozen_from,
        "re-sampling": config.resample.start is not None and config.resample.start < frozen_from,
        f"the {config.loss.name} loss": config.loss.name in ("la", "ldam"),
        "a retrained head": config.retrain.kind is not None,
        "a post-hoc correction": config.correct.kind is not None,
    }
    return [name for name, present in found.items() if present]


def has_other_stem_or_pooling(model: ConfigDict) -> bool:
    """Than timm's, so that weights can go neither from it nor to it."""
    return model.stem not in (None, "patch") or model.pool == "mean"


def _check_combinations(c: ConfigDict) -> None:
    stacked = corrections(c)[:-1] if c.correct.kind else []
    patch = shape.patch if (shape := vit_shape(c.model.name)) else None
    faults = {
        f"input.size ({c.input.size}) must be a multiple of model.patch ({c.model.patch}).": c.model.patch
        and c.input.size % c.model.patch,
        f"model.stem={c.model.stem} needs a patch of 2, 4, 8 or 16.": c.model.stem in ("conv", "deep")
        and c.model.patch not in (2, 4, 8, 16),
        f"machine.micro_batch must divide batch_size ({c.batch_size}).": c.machine.micro_batch
        and c.batch_size % c.machine.micro_batch,
        "schedule.warmup must be shorter than schedule.length.": c.schedule.warmup >= c.schedule.length,
        "equal_size needs rho= to say how many images to keep.": c.data.equal_size and c.data.rho is None,
        "The ldam loss needs model.head=cosine.": c.loss.name == "ldam" and c.model.head != "cosine",
        "A cosine head has no scales or biases for lws, posthoc_la or tau_norm to change. Use crt.": (
            c.model.head == "cosine" and (c.retrain.kind == "lws" or c.correct.kind)
        ),
        f"This run already has {' and '.join(stacked)}; a post-hoc correction would count the imbalance twice. "
        "Keep one.": stacked,
        f"Pretrained weights need one of {', '.join(pretrained_models())}, with its own stem and pooling.": (
            c.model.pretrained and (c.model.name not in pretrained_models() or has_other_stem_or_pooling(c.model))
        ),
        f"Pretrained weights need model.patch={patch}, not {c.model.patch}. Drop 'native', or use larger images.": (
            c.model.pretrained and c.model.patch != patch
        ),
    }
    for message, present in faults.items():
        if present:
            raise UserError(message)
