"""Turns a config into its checked, canonical form: equal computations get equal configs."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vitlt.config import recipes, registry
from vitlt.config.fields import COMPONENTS, LOSS_OPTIONS, flatten, from_json, put
from vitlt.config.models import MODELS, pretrained_models, vit_shape
from vitlt.config.rules import Field, one_of
from vitlt.config.schema import FIELDS, LOSSES
from vitlt.errors import UserError

_GIVEN = "given"


def remember_given(config: ConfigDict, paths: Iterable[str]) -> None:
    """Notes the fields that the user set by name, which must not turn out to have no effect."""
    with config.unlocked():
        config[_GIVEN] = (*given_fields(config), *paths)


def given_fields(config: ConfigDict) -> tuple[str, ...]:
    return config.get(_GIVEN, ())


def resolve(config: ConfigDict) -> ConfigDict:
    values, own = flatten(config), registry.own_fields(config)
    given, fields = values.pop(_GIVEN, ()), FIELDS | own
    for path in [path for path in values if path not in fields and path.partition(".")[0] in registry.KINDS]:
        if values.pop(path) is not None and path in given:
            owner = path.partition(".")[0]
            raise UserError(f"{path} has no effect with the {owner} {config[owner].name}. Drop it.")
    values |= {path: fields[path].default for path in (*LOSS_OPTIONS, *own) if values.get(path) is None}
    config = from_json(values)
    if config.reweight.start is not None and config.reweight.beta is None:
        config.reweight.beta = recipes.default_beta(config.model.name, config.data.source, config.data.rho)
    config.model.dist_token = config.model.dist_token or None  # False is the same model
    if config.distill.teacher is not None:
        config.distill.teacher = str(Path(config.distill.teacher).expanduser())
    for path, field in fields.items():
        if not field.needs or field.needs.holds(config):
            _check_value(path, config[path], field)
        elif path in given and config[path] is not None:
            raise UserError(f"{path} has no effect without {field.needs.text}. Drop it, or add that.")
        else:
            put(config, path, None)
    _check_combinations(config)
    return config


def _check_value(path: str, value: Any, field: Field) -> None:
    if value is None and not field.optional:
        raise UserError(f"{path} needs a value.")
    named: Mapping[str, Iterable[str]] = {
        "model.name": MODELS | registry.MODELS,
        "loss.name": (*LOSSES, *registry.LOSSES),
    }
    rule = one_of(*named[path]) if path in named else field.range
    if value is None or rule is None:
        return
    try:
        valid = rule.holds(value)
    except TypeError:
        valid = False
    if not valid:
        raise UserError(f"{path} is {value!r}, but must be {rule.text}.")


def corrections(config: ConfigDict) -> list[str]:
    """The ways in which a run already favours its rare classes."""
    frozen_from = config.freeze.start if all(config.freeze[name] == 0 for name in COMPONENTS) else 1.0
    found = {
        "reweighting": config.reweight.start is not None and config.reweight.start < frozen_from,
        "re-sampling": config.resample.start is not None and config.resample.start < frozen_from,
        f"the {config.loss.name} loss": config.loss.name in ("la", "ldam", "proco", "sade"),
        "a retrained head": config.retrain.kind is not None,
        "a post-hoc correction": config.correct.kind is not None,
    }
    return [name for name, present in found.items() if present]


def _has_convolutional_stem(model: ConfigDict) -> bool:
    return model.stem not in (None, "patch")


def has_other_stem_or_pooling(model: ConfigDict) -> bool:
    """Than timm's, so that weights can go neither from it nor to it."""
    return _has_convolutional_stem(model) or model.pool == "mean"


def _check_combinations(c: ConfigDict) -> None:
    stacked = corrections(c)[:-1] if c.correct.kind else []
    patch = shape.patch if (shape := vit_shape(c.model.name)) else None
    several_heads = c.model.experts or c.model.dist_token
    on_the_head = c.correct.kind or c.retrain.kind not in (None, "crt")
    faults = {
        f"input.size ({c.input.size}) must be a multiple of model.patch ({c.model.patch}).": c.model.patch
        and c.input.size % c.model.patch,
        f"model.stem={c.model.stem} needs a patch of 2, 4, 8 or 16.": _has_convolutional_stem(c.model)
        and c.model.patch not in (2, 4, 8, 16),
        f"machine.micro_batch must divide batch_size ({c.batch_size}).": c.machine.micro_batch
        and c.batch_size % c.machine.micro_batch,
        "schedule.warmup must be shorter than schedule.length.": c.schedule.warmup >= c.schedule.length,
        "equal_size needs rho= to say how many images to keep.": c.data.equal_size and c.data.rho is None,
        "step needs rho= to say how small the smaller classes are.": c.data.profile == "step" and c.data.rho is None,
        "balanced_val needs rho=, to leave images out, and data.validation above 0.": (
            c.data.balanced_validation and not (c.data.rho and c.data.validation)
        ),
        "The ldam loss needs model.head=cosine.": c.loss.name == "ldam" and c.model.head != "cosine",
        "A cosine head has no scales or biases for lws, mislas, wb, posthoc_la or tau_norm to change. Use crt.": (
            c.model.head == "cosine" and on_the_head
        ),
        "lws, mislas, wb, posthoc_la and tau_norm change one head, and this model has several. Use crt.": (
            several_heads and on_the_head
        ),
        "The sade loss needs model.experts=3.": c.loss.name == "sade" and c.model.experts != 3,
        "deit_lt needs a teacher. Train one, and add distill=RUN.": c.model.dist_token and not c.distill.teacher,
        "Experts, a distillation token and adapters do not combine. Keep one.": (
            sum(map(bool, (c.model.experts, c.model.dist_token, c.model.adapter_width is not None))) > 1
        ),
        "lift adapts a pretrained ViT. Add 'pretrained', with a model such as deit_s.": (
            c.model.adapter_width is not None and not (shape and c.model.pretrained)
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
