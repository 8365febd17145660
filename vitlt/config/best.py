"""The recipe that the word `best` stands for. `docs/best.md` says how it was found and what it reaches."""

from vitlt.config import quick
from vitlt.config.models import MODELS, vit_shape
from vitlt.config.recipes import AT_32_PIXELS, NATIVE_SIZES, Fields

# Square-root sampling shows the rare images more often. It leaves half of the imbalance, for which tau = 0.5 would
# be exact; more makes up for their being learnt by heart.
CORRECTION: Fields = {"resample.start": 0.0, "resample.power": 0.5, "loss.name": "la", "loss.tau": 0.9}

_SHARED: Fields = {
    "data.repeats": 1,
    "data.drop_last": True,
    "augment.randaugment": 2,
    "augment.erase": 0.25,
    "augment.full_passes": 60,
    "optim.name": "muon",
    "optim.lr_batch": None,
    "optim.memory": 1.0,
    "schedule.kind": "linear",
    "schedule.warmup_lr": 1e-4,
    "schedule.final_lr": 0.0,
    "loss.smoothing": 0.0,
}

# Its fixed norms take the place of weight decay.
_NORMED: Fields = quick.OPTIMISER | {"optim.memory": None, "optim.weight_decay": 0.0}
_MIRRORED: Fields = {"input.mirrored": True}

# `data.passes` pays for Muon's products and for a stem, or spends what a smaller input saves.
_BY_MODEL: dict[str, Fields] = {
    "resnet32": _NORMED | _MIRRORED | {"optim.lr": 0.12, "schedule.warmup": 1, "data.passes": 0.98},
    "resnet50": {"optim.lr": 5e-3, "schedule.warmup": 5, "data.passes": 0.95},
    "vit_xs": {"optim.lr": 0.01, "model.drop_path": 0.0, "augment.mixup": 0.0, "augment.cutmix": 0.0},
    "deit_t": {"optim.lr": 3e-3, "data.passes": 0.8},
    "deit_s": {"optim.lr": 2e-3, "data.passes": 0.8},
}
_VIT: Fields = {"model.stem": "conv", "model.pool": "mean", "schedule.warmup": 15}
_ON_SMALL_IMAGES: Fields = AT_32_PIXELS | _MIRRORED | {"model.stem": "quick", "model.patch": 8}


def training_fields(model: str, source: str) -> Fields:
    """What `best` changes in a model's own recipe, besides the correction."""
    # On the digits, Muon could cost more than the whole model does.
    if model not in MODELS or model == "quicknet" or source == "digits":
        return {}
    fields = _SHARED | _BY_MODEL.get(model, _BY_MODEL[MODELS[model].recipe]) | (_VIT if vit_shape(model) else {})
    if MODELS[model].recipe == "vit_xs":
        return fields | _ON_SMALL_IMAGES
    if vit_shape(model) and source in NATIVE_SIZES:
        return fields | _ON_SMALL_IMAGES | {"data.passes": 4.0}
    return fields
