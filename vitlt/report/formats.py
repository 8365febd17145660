"""Sheets as Markdown and LaTeX, and records as CSV. Users' text stays text in each."""

import csv
import html
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from vitlt.report.sheets import DETAIL, Sheet
from vitlt.system.text import printable, spreadsheet_safe

_GREEK = "alpha beta gamma delta epsilon eta theta lambda mu rho sigma tau"
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{letter: f"$\\{name}$" for letter, name in zip("αβγδεηθλμρστ", _GREEK.split(), strict=True)},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end, these two would be read as its options
    "*": "{*}",
    "−": "$-$",
    "±": r"$\pm$",
    "×": r"$\times$",
}
_LATEX_ROWS = 35  # a table cannot break across pages, so a longer sheet becomes several


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.replace("ρ", "rho").lower())


def _cells(sheet: Sheet, text: Callable[[str], str], bold: str) -> list[list[str]]:
    return [
        [bold % text(cell) if (i, j) in sheet.bold else text(cell) for j, cell in enumerate(row)]
        for i, row in enumerate(sheet.rows)
    ]


def markdown(sheet: Sheet) -> str:
    def text(value: str) -> str:
        return html.escape(re.sub(r"([\\`*_\[\]|~$#!])", r"\\\1", printable(value)), quote=False)

    rule = ["---" if i in (0, *sheet.prose) else "---:" for i in range(len(sheet.header))]
    lines = [list(map(text, sheet.header)), rule, *_cells(sheet, text, "**%s**")]
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    return "\n\n".join([f"## {text(sheet.title)}", table, *map(text, sheet.notes)]) + "\n"


def latex(sheets: Sequence[Sheet]) -> str:
    """Needs the booktabs package. With graphicx too, a table that is too wide shrinks to fit."""
    tables, uses = [], Counter[str]()
    for sheet in sheets:
        cells, name = _cells(sheet, _latex_text, r"\textbf{%s}"), slug(sheet.title).strip("-") or "table"
        most = _LATEX_ROWS // 2 if sheet.prose else _LATEX_ROWS
        for first in range(0, len(cells), most):
            uses[name] += 1
            label = f"tab:{name}" + f":{uses[name]}" * (uses[name] > 1)
            notes = [*sheet.notes, *["The best in each column is in bold."] * bool(sheet.bold)]
            caption = f"{sheet.title}, continued." if first else " ".join([f"{sheet.title}.", *notes])
            tables.append(_latex_table(sheet, cells[first : first + most], caption, label))
    return "\n".join(tables)


def _latex_text(value: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in printable(value))
    return escaped.replace(DETAIL, r"\quad ", 1) if value.startswith(DETAIL) else escaped


def _latex_table(sheet: Sheet, rows: list[list[str]], caption: str, label: str) -> str:
    columns = (r"p{0.6\linewidth}" if i in sheet.prose else "r" if i else "l" for i in range(len(sheet.header)))
    header, *body = (" & ".join(cells) + r" \\" for cells in [list(map(_latex_text, sheet.header)), *rows])
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex_text(caption)}}}",
        rf"\label{{{label}}}",
        r"\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(columns)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def csv_text(records: Sequence[dict[str, Any]]) -> str:
    names = list(dict.fromkeys(name for record in records for name in record))
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows([names] if names else [])
    writer.writerows([spreadsheet_safe(record.get(name)) for name in names] for record in records)
    return text.getvalue()
