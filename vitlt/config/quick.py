"""The recipe that the word `quick` stands for. `docs/best.md` says how it was chosen and what it reaches."""

from typing import Any

MODEL = "quicknet"
OPTIMISER: dict[str, Any] = {"optim.name": "normed_muon", "optim.momentum": 0.6}

RECIPE: dict[str, Any] = {
    "epochs": 6,
    "batch_size": 128,
    "data.drop_last": True,
    "input.size": 32,
    "input.mirrored": True,
    "augment.crop": "pad",
    "augment.pad": 2,
    "augment.flip": True,
    **OPTIMISER,
    "optim.lr": 0.15,
    "schedule.length": 100,
    "schedule.kind": "linear",
    "retrain.length": 0.25,  # a twentieth of so short a run would be a few steps
}

# A few hundred 8 x 8 digits, which must not be mirrored.
_DIGITS: dict[str, Any] = {"batch_size": 32, "input.size": 8, "augment.crop": "none", "augment.flip": False}
# Six passes over a thousand photographs would be some forty steps.
_OWN_DATA: dict[str, Any] = {"data.least_per_epoch": 2500}


def recipe(source: str) -> dict[str, Any]:
    """The model's own recipe, without the correction for imbalance, which is `best`'s."""
    return RECIPE | {"digits": _DIGITS, "custom": _OWN_DATA}.get(source, {})
