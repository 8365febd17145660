"""Plans runs as a tree. Two runs share a branch for as long as their configs say that they are one computation."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ml_collections import ConfigDict

from vitlt.config.fields import PHASE_SECTIONS
from vitlt.methods.phases import Phase, phases_of, shared_until
from vitlt.runs.identity import digest, ingredients, settings


@dataclass(frozen=True, eq=False)
class Branch:
    """A stretch of training for all of `runs`. It is done in the first one's folder, and the others fork from there."""

    runs: tuple[str, ...]
    start: float
    until: float | None  # None for a leaf, which goes to its run's end
    epochs: float  # that take steps
    children: tuple["Branch", ...] = ()

    def walk(self) -> Iterator["Branch"]:
        yield self
        for child in self.children:
            yield from child.walk()


def trained_epochs(phases: Sequence[Phase], epochs: int, start: float = 0.0, until: float | None = None) -> float:
    until = phases[-1].stop if until is None else until
    return epochs * sum(max(0.0, min(until, phase.stop) - max(start, phase.start)) for phase in phases if phase.trains)


def plan_tree(configs: Mapping[str, ConfigDict]) -> list[Branch]:
    phases = {name: phases_of(config) for name, config in configs.items()}

    def grow(runs: list[str], start: float) -> list[Branch]:
        first = runs[0]
        if len(runs) == 1:
            return [Branch((first,), start, None, trained_epochs(phases[first], configs[first].epochs, start))]
        fork = min(shared_until(phases[first], phases[other]) for other in runs[1:])
        groups: list[list[str]] = []
        for run in runs:
            if group := next((g for g in groups if shared_until(phases[g[0]], phases[run]) > fork), None):
                group.append(run)
            else:
                groups.append([run])
        children = [branch for group in groups for branch in grow(group, fork)]
        if fork == start:
            return children
        epochs = trained_epochs(phases[first], configs[first].epochs, start, fork)
        return [Branch(tuple(runs), start, fork, epochs, tuple(children))]

    families = defaultdict(list)
    for name, config in configs.items():
        families[digest([settings(config, PHASE_SECTIONS), ingredients(config)])].append(name)
    # One seed of every cell comes first, so that an unfinished study already has a whole table.
    ordered = sorted(families.values(), key=lambda runs: configs[runs[0]].seed)
    return [branch for runs in ordered for branch in grow(runs, 0.0)]
