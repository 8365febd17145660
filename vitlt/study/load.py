"""From `--config=table3:cifar10,seeds=3` to the tables to fill and the runs that fill them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vitlt.config.files import run_file, split_spec
from vitlt.config.values import parse_value
from vitlt.config.words import fields_of, split_words
from vitlt.errors import UserError, suggestion
from vitlt.report.measures import measure, metric_names
from vitlt.runs.paper import paper_figure
from vitlt.runs.study_folder import CellRecord, StudyDir, TableRecord
from vitlt.study.cells import Cell, declared_cells
from vitlt.study.departures import departures_of
from vitlt.study.planned import Study
from vitlt.study.tables import Table
from vitlt.study.words import DIGITS_VIT, apply_words

Config = str | Path | Table | Sequence[Table]


def load_study(
    config: Config, overrides: Mapping[str, object] | None = None, workdir: str | Path | None = None, words: str = ""
) -> Study:
    """`config` is a file and its words, or tables themselves."""
    path, text = split_spec(str(config)) if isinstance(config, str | Path) else (None, "")
    tables = _checked(_declared_tables(path) if path else config)
    given = split_words(f"{text},{words}") + [f"{name}={value}" for name, value in (overrides or {}).items()]
    names = [word.partition("=")[0] for word in given]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise UserError(f"'{repeated}' is given twice. Keep one.")
    seeds = _seeds(given)
    given = [word for word in given if not word.startswith(("seed=", "seeds="))]

    declared = [declared_cells(table, path.parent if path else Path()) for table in tables]
    own_files = {split_spec(cell.file)[0] for cells in declared for cell in cells if cell.file}
    for file in own_files:  # they may register the models that the words name
        run_file(file)
    folder = StudyDir(workdir or Path("runs") / re.sub(r"\W+", "-", path.stem if path else tables[0].title))
    study = Study(folder, [*filter(None, [path]), *own_files], seeds)
    known: dict[Cell, ConfigDict] = {}
    applied = apply_words(declared, given, study.format_1.digits_vit() or DIGITS_VIT)
    for table, whole, cells in zip(tables, declared, applied, strict=True):
        _check_claims(table, list(dict.fromkeys(cell.row for cell in whole)))
        if cells:
            study.tables.append(_table_record(study, table, cells, ",".join(sorted(given)), known))
    _check_values_matter(given, list(study.configs.values()))
    return study


def _declared_tables(path: Path) -> Any:
    names = run_file(path)
    if "TABLES" not in names:
        cure = "Run it with `vitlt train`." if "get_config" in names else "Define TABLES, a list of Table, in it."
        raise UserError(f"{path.name} does not describe a study. {cure}")
    return names["TABLES"]


def _checked(declared: Any) -> list[Table]:
    tables = list(declared) if isinstance(declared, Sequence) else [declared]
    if not tables or not all(isinstance(table, Table) and table.rows and table.columns for table in tables):
        raise UserError("A study is a list of one or more Table, each with at least one row and column.")
    return tables


def _check_claims(table: Table, rows: list[str]) -> None:
    for claim in (claim for finding in table.findings for claim in finding.claims):
        measure(claim.metric)
        if unknown := next((row for row in claim.weights if row not in rows), None):
            raise UserError(f"A claim names '{unknown}', which is no row of {table.title}.{suggestion(unknown, rows)}")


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
            known[key] = study.config_of(cell, next(iter(cell.alternatives)))
        return known[key]

    records = []
    departures: dict[str, None] = {}  # an ordered set
    for cell in cells:
        config = config_of(cell)
        record = CellRecord(cell.row, cell.heading, config.model.name, config.data.source, config.data.rho, {})
        if len(cell.alternatives) == 1:
            record.runs = study.add_runs(config)
        else:
            study.add_sweep(record, cell)
        assert cell.declared is not None
        if len(cell.declared.alternatives) == 1 and (figure := paper_figure(config_of(cell.declared))) is not None:
            record.paper = figure if cell.comparable else None
            departures |= dict.fromkeys(departures_of(config, config_of(cell.declared), cell))
        records.append(record)
    in_order = sorted(departures, key=lambda departure: departure.startswith("other"))
    return TableRecord(table.title, words, records, in_order, list(table.findings), metric_names(table.metrics))


def _check_values_matter(words: list[str], configs: list[ConfigDict]) -> None:
    for word in (word for word in words if "=" in word and "|" not in word and not word.endswith("=None")):
        if all(config[path] is None for config in configs for path in fields_of(word, config)):
            raise UserError(f"'{word}' has no effect on any run of this study. Drop it.")
