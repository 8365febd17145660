"""How long a study's remaining training should take, from its arithmetic and this machine's speed."""

import time
from statistics import median

import numpy as np
from ml_collections import ConfigDict

from vitlt.config.fields import spec_from
from vitlt.config.models import MODELS
from vitlt.data import digits, subsets
from vitlt.data.order import Order
from vitlt.methods.phases import phases_of
from vitlt.study.flops import forward_flops
from vitlt.study.planned import Study
from vitlt.study.tree import plan_tree, trained_epochs

_CLASS_SIZES = {"cifar10": [5000] * 10, "cifar100": [500] * 100, "digits": [digits.TRAIN_PER_CLASS] * 10}
_IMAGES = {"imagenet": 1_281_167, "imagenet_lt": 115_846, "places_lt": 62_500, "inat2018": 437_513, "custom": 10_000}
_SHARE_OF_MATRIX_SPEED = 0.7  # that training reaches on a CPU; see docs/performance.md
_MEASURING_SECONDS = 0.2


def forecast(study: Study) -> str:
    """A sentence. A model's finished runs in the folder give its speed; otherwise a matrix product is timed."""
    left = {name: config for name, config in study.configs.items() if not study.folder.run(name).finished}
    known = {name: config for name, config in left.items() if config.model.name in MODELS}
    if not known:
        return "There is no forecast of the time for your own models." if left else "Nothing is left to train."
    speeds = _speeds_so_far(study)
    untried = {config.model.name for config in known.values()} - set(speeds)
    basis = "the speed of its finished runs"
    if untried:
        basis = f"this CPU's {(matrix := matrix_flops_per_second()) / 1e9:,.0f} GFLOP/s (a GPU is far faster)"
        speeds |= dict.fromkeys(untried, _SHARE_OF_MATRIX_SPEED * matrix)
    seconds = sum(flops / speeds[model] for model, flops in training_flops(known).items())
    length = f"{seconds / 3600:,.1f} hours" if seconds >= 3600 else f"{max(1, round(seconds / 60))} minute(s)"
    own_data = any(config.data.source == "custom" for config in known.values())
    per = f" for each {_IMAGES['custom']:,} of your images" * own_data
    besides = ", and your own models" * (len(known) < len(left))
    return (
        f"Forecast, not a measurement: about {length} of training steps{per}, one job at a time, from the FLOPs and "
        f"{basis}. It leaves out compiling, evaluating, and any further views or experts{besides}."
    )


def training_flops(configs: dict[str, ConfigDict]) -> dict[str, float]:
    """By model, with shared work counted once."""
    totals = dict.fromkeys((config.model.name for config in configs.values()), 0.0)
    for branch in (branch for root in plan_tree(configs) for branch in root.walk()):
        config = configs[branch.runs[0]]
        for phase in phases_of(config):
            passes = 1 if {"embed", "backbone"} <= set(phase.frozen) else 3  # going back costs two forward passes
            epochs = trained_epochs([phase], config.epochs, branch.start, branch.until)
            totals[config.model.name] += epochs * _images_in_an_epoch(config) * passes * forward_flops(config)
    return totals


def _images_in_an_epoch(config: ConfigDict) -> int:
    data = config.data
    if data.source in _CLASS_SIZES:
        counts = np.array(_CLASS_SIZES[data.source])
        images = subsets.long_tailed_counts(counts, data.rho or 1, data.profile).sum()
    else:
        images = _IMAGES[data.source]
    order = spec_from(Order, data, labels=np.empty(images, np.int8), batch_size=config.batch_size, seed=0)
    return order.steps_per_epoch * config.batch_size


def _speeds_so_far(study: Study) -> dict[str, float]:
    found: dict[str, list[float]] = {}
    for name, config in study.configs.items():
        run = study.folder.run(name)
        if run.finished and config.model.name in MODELS and (images := run.result()["images_per_second"]):
            found.setdefault(config.model.name, []).append(3 * forward_flops(config) * images)
    return {model: median(speeds) for model, speeds in found.items()}


def matrix_flops_per_second(side: int = 768) -> float:
    matrix = np.ones((side, side), np.float32)
    times: list[float] = []
    while sum(times) < _MEASURING_SECONDS:
        began = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - began)
    return 2 * side**3 / min(times)
