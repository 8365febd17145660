"""Training recipes, as the fields that they set. `docs/recipes.md` says which values are the paper's."""

from typing import Any

from vitlt.config import quick, registry
from vitlt.config.models import MODELS, pretrained_models, vit_shape

Fields = dict[str, Any]

DEFERRED_START = 0.8
NATIVE_SIZES = {"cifar10": 32, "cifar100": 32, "digits": 8}
_LARGE_SOURCES = ("imagenet", "imagenet_lt", "places_lt", "inat2018")


def _lasting(epochs: int) -> Fields:
    return {"epochs": epochs, "schedule.length": epochs}


_RESNET32 = _lasting(200) | {
    "input.size": 32,
    "input.mean": (0.4914, 0.4822, 0.4465),
    "input.std": (0.2023, 0.1994, 0.2010),
    "augment.crop": "pad",
    "augment.flip": True,
    "optim.weight_decay": 2e-4,
    "schedule.kind": "steps",
    "schedule.warmup": 4,  # epochs 0 to 4 run at 0.02, 0.04, ..., 0.1
    "schedule.warmup_lr": 0.02,
    "schedule.drops": (160, 180),
    "schedule.drop_factor": 0.01,
}

_RESNET50 = _lasting(90) | {
    "batch_size": 256,
    "input.eval_crop": 0.875,
    "augment.crop": "resized",
    "augment.interpolation": "bilinear",
    "augment.flip": True,
    "optim.weight_decay": 1e-4,
    "schedule.kind": "steps",
    "schedule.drops": (30, 60),
}

_DEIT = _lasting(300) | {
    "data.repeats": 3,
    "data.drop_last": True,
    "input.eval_crop": 0.875,
    "model.drop_path": 0.1,
    "augment.crop": "resized",
    "augment.flip": True,
    "augment.randaugment": 2,
    "augment.erase": 0.25,
    "augment.mixup": 0.8,
    "augment.cutmix": 1.0,
    "loss.smoothing": 0.1,
    "optim.name": "adamw",
    "optim.lr": 1.5e-3,
    "optim.lr_batch": 512,
    "optim.weight_decay": 0.05,
    "optim.clip": 5.0,
    "schedule.warmup": 5,
    "schedule.warmup_lr": 1e-6,
    "schedule.final_lr": 1e-5,
}

AT_32_PIXELS = {"input.size": 32, "input.eval_crop": 1.0, "model.patch": 4, "augment.crop": "pad"}

_FINE_TUNING = _lasting(100) | {
    "epochs": 10,
    "batch_size": 64,
    "augment.crop": "resized",
    "augment.min_area": 0.5,
    "augment.flip": True,
    "optim.name": "adamw",
    "optim.lr": 2e-4,
    "optim.weight_decay": 0.05,
    "optim.clip": 5.0,
    "schedule.warmup": 10,
    "schedule.warmup_lr": 1e-6,
}

# A few hundred 8 x 8 digits, which must not be mirrored. The schedule keeps the length of the
# model's own recipe, so that `drw240` means the same share of training on every data set.
_DIGITS = {
    "epochs": 30,
    "batch_size": 32,
    "input.size": 8,
    "input.mean": (0.3, 0.3, 0.3),
    "input.std": (0.4, 0.4, 0.4),
    "model.patch": 4,
    "augment.mixup": 0.8,
    "loss.smoothing": 0.1,
    "optim.name": "adamw",
    "optim.lr": 5e-4,
    "optim.weight_decay": 0.05,
    "optim.clip": 5.0,
    "schedule.warmup": 15,
    "schedule.warmup_lr": 1e-4,
    "schedule.final_lr": 5e-5,
}


def trained_like(model: str) -> str:
    """The model whose recipe this one has."""
    return MODELS[registry.MODELS[model].recipe if model in registry.MODELS else model].recipe


def recipe(model: str, source: str, *, native: bool, pretrained: bool) -> Fields:
    # A crop suits ImageNet, whose subjects are in the middle. In people's own photographs they may be anywhere.
    return _model_recipe(model, source, native, pretrained) | (
        {"input.whole_frame": True} if source == "custom" else {}
    )


def _model_recipe(model: str, source: str, native: bool, pretrained: bool) -> Fields:
    like, shape = trained_like(model), vit_shape(model)
    if like == quick.MODEL:
        return quick.recipe(source) | {"model.name": model}
    fields = {"resnet32": _RESNET32, "resnet50": _RESNET50}.get(like, _DEIT)
    if fields is _DEIT and source in _LARGE_SOURCES:
        fields = fields | {"batch_size": 512}
    weights = pretrained_models()[model] if pretrained else None
    if source == "digits":
        fields = {"schedule.length": fields["schedule.length"]} | _DIGITS
    elif weights:
        fields = _FINE_TUNING | {"schedule.length": fields["schedule.length"]}
        fields |= {"input.eval_crop": weights.eval_crop, "input.mean": weights.mean, "input.std": weights.std}
    if source != "digits" and (like == "vit_xs" or native):
        fields = fields | AT_32_PIXELS
    patch = {"model.patch": shape.patch} if shape else {}
    return patch | fields | {"model.name": model, "model.pretrained": weights and weights.repository}


def default_beta(model: str, source: str, rho: float | None) -> float:
    """The value that the paper reports in Tables 2, 3 and 10."""
    return 0.999 if model == "deit_t" and source.startswith("cifar") and rho == 100 else 0.9999
