"""What `--dry_run` prints: the tree, the epochs that sharing saves, and the disk needed."""

from collections.abc import Iterator, Mapping

from ml_collections import ConfigDict

from vitlt.config.models import MODELS
from vitlt.config.recipes import DEFERRED_START
from vitlt.methods.phases import phases_of
from vitlt.study.planned import Study
from vitlt.study.tree import Branch, plan_tree, trained_epochs


def tree_lines(study: Study) -> Iterator[str]:
    configs, folder = study.configs, study.folder

    def draw(branch: Branch, lead: str, indent: str) -> Iterator[str]:
        epochs, done = configs[branch.runs[0]].epochs, all(folder.run(name).finished for name in branch.runs)
        if branch.until is None:
            text = f"{branch.runs[0]}: {branch.epochs:.4g} epochs"
        else:
            text = f"epochs {branch.start * epochs:.4g} to {branch.until * epochs:.4g}, for {len(branch.runs)} runs"
        yield lead + text + " (done)" * done
        for child in branch.children:
            last = child is branch.children[-1]
            yield from draw(child, indent + ("└─ " if last else "├─ "), indent + ("   " if last else "│  "))

    for root in plan_tree(configs):
        yield from draw(root, "", "")


def totals(study: Study) -> str:
    configs, folder = study.configs, study.folder
    roots = plan_tree(configs)
    shared = sum(branch.epochs for root in roots for branch in root.walk())
    # One by one, as the paper trained them: every run has all its epochs, frozen or not.
    alone = sum(config.epochs * phases_of(config)[-1].stop for config in configs.values())
    stepped = sum(trained_epochs(phases_of(config), config.epochs) for config in configs.values())
    done = sum(folder.run(name).finished for name in configs)
    disk = sum(_disk_bytes(root, configs, {DEFERRED_START}) for root in roots)
    unknown = " and the checkpoints of your own models" * any(c.model.name not in MODELS for c in configs.values())
    frozen = f" ({stepped:,.0f} of them with anything to train)" if round(stepped) < round(alone) else ""
    later = f" After these, {len(study.undecided)} cell(s) train their best candidate on all the data."
    return (
        f"{len(configs):,} runs, {done:,} finished. {shared:,.0f} epochs with sharing, {alone:,.0f} without{frozen}. "
        f"Disk: up to {disk / 1e9:,.2f} GB{unknown}.{later if study.undecided else ''}"
    )


def _disk_bytes(branch: Branch, configs: Mapping[str, ConfigDict], forks: set[float]) -> float:
    if branch.until is not None:
        return sum(_disk_bytes(child, configs, forks | {branch.until}) for child in branch.children)
    config = configs[branch.runs[0]]
    checkpoints = 2 + len(forks | {phase.start for phase in phases_of(config)[1:]})
    copies = 2 if config.optim.name == "sgd" else 3  # the weights, and the optimiser's moments
    return (
        checkpoints
        * copies
        * 4e6
        * (MODELS[config.model.name].million_parameters if config.model.name in MODELS else 0)
    )
