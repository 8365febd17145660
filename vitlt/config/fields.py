"""Every field of a config, with its neutral value. `docs/configuration.md` says what each means."""

import dataclasses
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from vitlt.config.models import IMAGENET_MEAN, IMAGENET_STD
from vitlt.errors import UserError, suggestion

COMPONENTS = ("embed", "backbone", "head")

# Sections that only act through phases, so runs that differ in them can share their first steps.
PHASE_SECTIONS = ("reweight", "resample", "freeze", "retrain", "correct")
# How a run is carried out on this machine. These change its result by rounding at most.
MACHINE_SECTIONS = ("machine", "deterministic")


def default_config() -> ConfigDict:
    fields = {
        "seed": 0,
        "epochs": 1,
        "batch_size": 128,
        "precision": "auto",
        "deterministic": False,
        "data": {
            "source": "custom",
            "rho": placeholder(float),
            "equal_size": False,
            "validation": 0.0,
            "test": 0.2,
            "skip_unreadable": False,
            "path_column": placeholder(str),
            "label_column": placeholder(str),
            "group_column": placeholder(str),
            "loading": "auto",
            "passes": placeholder(float),
            "repeats": 1,
            "drop_last": False,
        },
        "input": {"size": 224, "mean": IMAGENET_MEAN, "std": IMAGENET_STD, "eval_crop": 1.0, "whole_frame": False},
        "model": {
            "name": "deit_t",
            "patch": 16,
            "drop_path": 0.0,
            "stem": "patch",
            "pool": "token",
            "head": "linear",
            "pretrained": placeholder(str),
        },
        "augment": {
            "crop": "none",
            "pad": 4,
            "min_area": 0.08,
            "interpolation": "bicubic",
            "flip": False,
            "jitter": placeholder(float),
            "randaugment": 0,
            "magnitude": 9.0,
            "erase": 0.0,
            "mixup": 0.0,
            "cutmix": 0.0,
            "full_passes": placeholder(float),
        },
        "optim": {
            "name": "sgd",
            "lr": 0.1,
            "lr_batch": placeholder(int),
            "momentum": 0.9,
            "nesterov": False,
            "eps": 1e-8,
            "weight_decay": 0.0,
            "memory": placeholder(float),
            "clip": placeholder(float),
        },
        "schedule": {
            "length": 1,
            "kind": "cosine",
            "warmup": 0,
            "warmup_lr": 0.0,
            "final_lr": 0.0,
            "drops": (),
            "drop_factor": 0.1,
        },
        "loss": {"name": "ce", "smoothing": 0.0, "tau": 1.0, "gamma": 1.0, "margin": 0.5},
        "distill": {"teacher": placeholder(str), "share": 0.5},
        "reweight": {"start": placeholder(float), "beta": placeholder(float), "whole_target": False},
        "resample": {"start": placeholder(float), "power": 0.0},
        "freeze": {"start": placeholder(float), "embed": 1.0, "backbone": 1.0, "head": 1.0},
        "retrain": {"kind": placeholder(str), "length": 0.05, "lr": 0.1},
        "correct": {"kind": placeholder(str), "tau": 1.0},
        "machine": {
            "micro_batch": placeholder(int),
            "remat": placeholder(bool),
            "workers": placeholder(int),
            "checkpoint_seconds": 300.0,
            "evaluations": placeholder(int),
        },
    }
    return ConfigDict(fields).lock()


def flatten(fields: Mapping[str, Any] | ConfigDict, prefix: str = "") -> dict[str, Any]:
    """`{"a.b": value}` for a config, or for its JSON."""

    def walk() -> Iterator[tuple[str, Any]]:
        for name, value in fields.items():
            if isinstance(value, Mapping | ConfigDict):
                yield from flatten(value, f"{prefix}{name}.").items()
            else:
                yield prefix + name, tuple(value) if isinstance(value, list) else value

    return dict(walk())


def _section_of(config: ConfigDict, path: str) -> tuple[ConfigDict, str]:
    section, _, name = path.rpartition(".")
    return config[section] if section else config, name


@cache
def _field_types() -> dict[str, type]:
    config = default_config()
    return {path: ConfigDict.get_type(*_section_of(config, path)) for path in flatten(config)}


def field_type(path: str) -> type:
    if path not in _field_types():
        raise UserError(f"A config has no field '{path}'.{suggestion(path, _field_types())}")
    return _field_types()[path]


def assign(config: ConfigDict, values: Mapping[str, Any]) -> None:
    for path, value in values.items():
        kind = field_type(path)
        if kind is float and type(value) is int:  # so that 100 and 100.0 are the same run
            value = float(value)
        if value is not None and not isinstance(value, kind):
            raise UserError(f"{path} takes a value of type {kind.__name__}, not {value!r}.")
        section, name = _section_of(config, path)
        section[name] = value


def from_json(fields: Mapping[str, Any]) -> ConfigDict:
    """The config that `to_dict` was called on. A field added since then has its neutral value."""
    config = default_config()
    assign(config, flatten(fields))
    return config


def spec_from[Spec](spec: type[Spec], section: ConfigDict, **others: Any) -> Spec:
    """The few typed values that a part takes. Blank fields keep the dataclass's defaults."""
    names = {field.name for field in dataclasses.fields(spec)}  # type: ignore[arg-type]
    return spec(**{name: value for name, value in section.items() if name in names and value is not None}, **others)
