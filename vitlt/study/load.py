"""From `--config=table3:cifar10,seeds=3` to the tables to fill and the runs that fill them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean

from ml_collections import ConfigDict

from vitlt.config.fields import assign, from_json
from vitlt.config.files import run_file, split_spec
from vitlt.config.values import parse_value
from vitlt.config.words import fields_of, split_words
from vitlt.errors import UserError
from vitlt.runs.identity import differences, settings
from vitlt.runs.naming import folder_name
from vitlt.runs.paper import paper_figure
from vitlt.study.cells import Cell, apply_words, declared_cells
from vitlt.study.manifest import CellRecord, StudyDir, TableRecord
from vitlt.study.tables import Table

_NAMED_DEPARTURES = ("data.source", "data.rho", "model.name", "epochs", "input.size", "reweight.beta")
_VALIDATION = 0.1


@dataclass
class Study:
    files: list[Path]  # that may register code, which a worker process needs too
    seeds: range
    tables: list[TableRecord] = field(default_factory=list)
    configs: dict[str, ConfigDict] = field(default_factory=dict)  # by folder name
    undecided: list[tuple[CellRecord, Cell]] = field(default_factory=list)

    def add_runs(self, config: ConfigDict) -> dict[str, str]:
        names, fields = {}, config.to_dict()
        for seed in self.seeds:
            seeded = from_json(fields | {"seed": seed})
            names[str(seed)] = folder_name(seeded)
            self.configs[names[str(seed)]] = seeded
        return names

    def decide(self, folder: StudyDir) -> bool:
        """Gives each cell whose candidates have finished the run, on all the data, of its best one on validation."""
        waiting, self.undecided = self.undecided, []
        for record, cell in waiting:
            runs = {words: [folder.run(name) for name in names] for words, names in record.candidates.items()}
            if all(run.finished for seeds in runs.values() for run in seeds):
                score = {
                    w: mean(run.result()["validation"]["balanced_top1"] for run in seeds) for w, seeds in runs.items()
                }
                record.chosen = max(score, key=score.__getitem__)
                record.runs = self.add_runs(cell.config(record.chosen))
            else:
                self.undecided.append((record, cell))
        return len(self.undecided) < len(waiting)


def load_study(spec: str, overrides: Mapping[str, str] | None = None) -> Study:
    path, text = split_spec(spec)
    tables = _declared_tables(path)
    words = split_words(text) + [f"{name}={value}" for name, value in (overrides or {}).items()]
    names = [word.partition("=")[0] for word in words]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise UserError(f"'{repeated}' is given twice. Keep one.")
    seeds = _seeds(words)
    words = [word for word in words if not word.startswith(("seed=", "seeds="))]

    declared = [declared_cells(table, path.parent) for table in tables]
    own_files = {split_spec(cell.file)[0] for cells in declared for cell in cells if cell.file}
    for file in own_files:  # they may register the models that the words name
        run_file(file)
    study = Study([path, *own_files], seeds)
    known: dict[Cell, ConfigDict] = {}
    for table, cells in zip(tables, apply_words(declared, words), strict=True):
        if cells:
            study.tables.append(_table_record(study, table, cells, ",".join(sorted(words)), known))
    _check_values_matter(words, list(study.configs.values()))
    return study


def _declared_tables(path: Path) -> Sequence[Table]:
    names = run_file(path)
    if "TABLES" not in names:
        cure = "Run it with `vitlt train`." if "get_config" in names else "Define TABLES, a list of Table, in it."
        raise UserError(f"{path.name} does not describe a study. {cure}")
    return names["TABLES"]


def _seeds(words: list[str]) -> range:
    values = dict(word.split("=", 1) for word in words if "=" in word)
    first, count = parse_value("seed", values.get("seed", "0")), values.get("seeds", "1")
    if not count.isdecimal() or not 1 <= int(count) <= 1000 or first is None or not 0 <= first <= 2**32 - int(count):
        raise UserError("seeds= takes a count from 1 to 1000, and seed= the first of them, 0 or more.")
    return range(first, first + int(count))


def _table_record(
    study: Study, table: Table, cells: list[Cell], words: str, known: dict[Cell, ConfigDict]
) -> TableRecord:
    def config_of(cell: Cell) -> ConfigDict:
        key = Cell("", None, (), cell.file, cell.data, tuple(sorted(cell.words)), cell.values)
        if key not in known:
            known[key] = cell.config(next(iter(cell.alternatives)))
        return known[key]

    records = []
    departures: dict[str, None] = {}  # an ordered set
    for cell in cells:
        config = config_of(cell)
        record = CellRecord(cell.row, cell.heading, config.model.name, config.data.source, config.data.rho, {})
        if len(cell.alternatives) == 1:
            record.runs = study.add_runs(config)
        else:
            for alternative in cell.alternatives:
                candidate = cell.config(alternative)
                assign(candidate, {"data.validation": candidate.data.validation or _VALIDATION})
                record.candidates[alternative] = list(study.add_runs(candidate).values())
            study.undecided.append((record, cell))
        assert cell.declared is not None
        if len(cell.declared.alternatives) == 1 and (figure := paper_figure(config_of(cell.declared))) is not None:
            record.paper = figure if cell.comparable else None
            departures |= dict.fromkeys(_departures(config, config_of(cell.declared), cell))
        records.append(record)
    in_order = sorted(departures, key=lambda departure: departure.startswith("other"))
    return TableRecord(table.title, words, records, in_order, list(table.findings))


def _departures(config: ConfigDict, papers: ConfigDict, cell: Cell) -> list[str]:
    ours, theirs = (settings(each, without=("seed",)) for each in (config, papers))
    changed = differences(ours, theirs)
    named = {*_NAMED_DEPARTURES, *(path for word in cell.values for path in fields_of(word, config))}
    found = [f"{path} is {ours[path]}, not {theirs[path]}" for path in changed if path in named]
    return found + ["other parts of the recipe differ"] * (len(found) < len(changed))


def _check_values_matter(words: list[str], configs: list[ConfigDict]) -> None:
    for word in (word for word in words if "=" in word and "|" not in word and not word.endswith("=None")):
        if all(config[path] is None for config in configs for path in fields_of(word, config)):
            raise UserError(f"'{word}' has no effect on any run of this study. Drop it.")
