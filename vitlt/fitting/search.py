"""Tries each step of a plan out of fold, keeps those that help, and refits the best on every image."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from vitlt.data.dataset import Dataset
from vitlt.fitting.blend import Blend, blend
from vitlt.fitting.choice import choose, nested_logits
from vitlt.fitting.features import Backbone, Features, cached_features
from vitlt.fitting.finetuning import finetune
from vitlt.fitting.folds import Folds
from vitlt.fitting.heads import View, fit_views, with_heads
from vitlt.fitting.last_blocks import LastBlocks
from vitlt.fitting.plan import FitPlan
from vitlt.fitting.ridge import Scores
from vitlt.fitting.tuning import Tuning, tuning_folder
from vitlt.runs.trained import Member

Frozen = dict[Backbone, tuple[Member, Features]]


@dataclass(frozen=True)
class Candidate:
    frozen: Frozen
    views: list[View]
    blend: Blend
    logits: Scores  # out of fold
    tuning: Tuning | None = None  # whose scores come last in the blend

    @property
    def name(self) -> str:
        return " + ".join([*map(str, self.frozen), *([self.tuning.name] if self.tuning else [])])

    def refit(self) -> list[Member]:
        members, features = zip(*self.frozen.values(), strict=True)
        tuned = [self.tuning.member(self.blend.weights[-1] * self.blend.scale)] if self.tuning else []
        return with_heads(members, features, self.views, self.blend) + tuned


@dataclass(frozen=True)
class Search:
    tried: dict[str, Scores]
    best: Candidate
    best_frozen: Candidate  # which is cheap to fit again, to other folds or fewer images
    logits: Scores  # out of fold, the choice included


def search(dataset: Dataset, frozen: Frozen, folds: Folds, plan: FitPlan, augment: str, scratch: Path) -> Search:
    best = _candidate(frozen, folds)
    tried = {best.name: best.logits}

    def better(challenger: Candidate) -> Candidate:
        tried[challenger.name] = challenger.logits
        return challenger if choose([best.logits, challenger.logits], folds) else best

    for extra in plan.extras:
        member = extra.load(dataset)
        kept = {backbone: each for backbone, each in best.frozen.items() if backbone != replace(extra, mirror=False)}
        best = better(_candidate(kept | {extra: (member, cached_features(member, dataset, dataset.train))}, folds))
    best_frozen = best
    if plan.tuning:
        member, features = frozen[plan.backbones[0]]
        whole = plan.tuning == "whole"
        name = f"{member.spec.name} " + (
            f"fine-tuned with {augment} augmentation" if whole else "with its last blocks tuned"
        )
        trainer = partial(finetune, dataset, augment) if whole else LastBlocks(dataset, member)
        folder = tuning_folder(scratch, name, member.digest, dataset.fingerprint, str(folds.numbers.tolist()))
        tuning = Tuning(name, trainer, member, features, folds, folder)
        scores = [*(view.scores for view in best.views), tuning.scores()]
        best = better(Candidate(best.frozen, best.views, *blend(scores, folds), tuning))
    return Search(tried, best, best_frozen, nested_logits(list(tried.values()), folds))


def _candidate(frozen: Frozen, folds: Folds) -> Candidate:
    members, features = zip(*frozen.values(), strict=True)
    views = fit_views(members, features, folds)
    return Candidate(frozen, views, *blend([view.scores for view in views], folds))
