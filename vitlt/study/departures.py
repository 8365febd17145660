"""How a cell's run differs from the paper's run that the table asked for."""

from ml_collections import ConfigDict

from vitlt.config.words import fields_of
from vitlt.runs.identity import differences, settings
from vitlt.study.cells import Cell

_NAMED = ("data.source", "data.rho", "model.name", "epochs", "input.size", "reweight.beta")


def departures_of(config: ConfigDict, papers: ConfigDict, cell: Cell) -> list[str]:
    ours, theirs = (settings(each, without=("seed",)) for each in (config, papers))
    changed = differences(ours, theirs)
    named = {*_NAMED, *(path for word in cell.values for path in fields_of(word, config))}
    found = [f"{path} is {ours[path]}, not {theirs[path]}" for path in changed if path in named]
    return found + ["other parts of the recipe differ"] * (len(found) < len(changed))
