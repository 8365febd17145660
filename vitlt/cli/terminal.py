"""Tables on standard output. Cells are plain text, never markup."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from vitlt.system.text import percent, printable

if TYPE_CHECKING:
    from vitlt.report.sheets import Sheet


def print_pairs(pairs: Sequence[tuple[str, str]]) -> None:
    width = max(len(name) for name, _ in pairs)
    print("\n".join(f"{name:<{width}}  {value}" for name, value in pairs), flush=True)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = ()) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for i, name in enumerate(header):
        table.add_column(name, justify="left" if i in (0, *left) else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    print(f"\n{title}", flush=True)
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 400).print(table)


def print_sheets(sheets: Iterable["Sheet"]) -> None:
    for sheet in sheets:
        print_table(sheet.title, sheet.header, sheet.rows, sheet.prose)
        print(*sheet.notes, sep="\n", end="\n" if sheet.notes else "")


def print_scores(title: str, scores: Mapping[str, Any], paper: float | None = None) -> None:
    names = {"top1": "top-1", "balanced_top1": "balanced", "many": "many", "medium": "medium", "few": "few"}
    cells = {heading: percent(scores[name]) for name, heading in names.items()}
    if paper is not None:
        cells["paper's top-1"] = percent(paper)
    print_table(f"{title} (%)", list(cells), [list(cells.values())])
    print(f"Groups: {' / '.join(map(str, scores['group_sizes']))} classes; {scores['group_rule']}.")
