"""A readable folder name for a config."""

from ml_collections import ConfigDict

from vitlt.config.fields import COMPONENTS
from vitlt.runs.identity import digest, ingredients, settings

_FREEZES = {(0, 1, 1): "fr_pe", (0, 0, 1): "fr_sa", (0, 0, 0): "fr_all"}


def describe(config: ConfigDict) -> str:
    """The main choices, in the words that make them."""

    def from_epoch(start: float | None, at_once: str, deferred: str) -> str | None:
        return None if start is None else f"{deferred}{start * config.schedule.length:.0f}" if start else at_once

    freeze = _FREEZES.get(tuple(config.freeze[name] for name in COMPONENTS), "slow")
    together = config.freeze.start is not None and config.freeze.start == config.reweight.start
    method = [
        config.loss.name if config.loss.name != "ce" else None,
        None if together else from_epoch(config.reweight.start, "rw", "drw"),
        from_epoch(config.freeze.start, f"{freeze}0", freeze),
        config.reweight.beta is not None and f"beta{config.reweight.beta:g}",
        from_epoch(config.resample.start, "rs", "drs"),
        config.retrain.kind,
        {"la": "posthoc_la"}.get(config.correct.kind, config.correct.kind),
    ]
    parts = [
        config.data.source,
        config.data.rho and f"rho{config.data.rho:g}",
        config.data.equal_size and "equal_size",
        config.model.name,
        *(method if any(method) else ["ce"]),
        config.epochs != config.schedule.length and f"{config.epochs}epochs",
        f"seed{config.seed}",
    ]
    return "-".join(filter(None, parts))


def folder_name(config: ConfigDict) -> str:
    """It ends in a digest of the run's identity, so runs that differ in anything get different folders."""
    # Blank fields are left out, so that the digest survives a later version's new ones.
    chosen = {path: value for path, value in settings(config).items() if value is not None}
    return f"{describe(config)}-{digest([chosen, ingredients(config)])[:8]}"
