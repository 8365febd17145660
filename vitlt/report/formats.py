"""Sheets as Markdown and LaTeX, and records as CSV. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from vitlt.report.sheets import Sheet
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


def markdown(sheet: Sheet) -> str:
    def text(value: str) -> str:
        return (
            re.sub(r"([\\`*_\[\]|~$#!])", r"\\\1", printable(value))
            .replace("&", "&amp;")
            .replace("<", "&lt;")
            .replace(">", "&gt;")
        )

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(text, cells))} |"

    rule = "| --- |" + " ---: |" * (len(sheet.header) - 1)
    table = "\n".join([line(sheet.header), rule, *map(line, sheet.rows)])
    return "\n\n".join([f"## {text(sheet.title)}", table, *map(text, sheet.notes)]) + "\n"


def latex(sheet: Sheet) -> str:
    """Needs the booktabs package."""

    def text(value: str) -> str:
        return "".join(_LATEX.get(character, character) for character in printable(value))

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(text, cells)) + r" \\"

    lines = []
    for first in range(0, len(sheet.rows), _LATEX_ROWS):
        caption = f"{sheet.title}, continued." if first else " ".join([f"{sheet.title}.", *sheet.notes])
        lines += [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{text(caption)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(sheet.header) - 1)}}}",
            r"\toprule",
            line(sheet.header),
            r"\midrule",
            *map(line, sheet.rows[first : first + _LATEX_ROWS]),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def csv_text(records: Sequence[dict[str, Any]]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows(list(record) for record in records[:1])
    writer.writerows(map(spreadsheet_safe, record.values()) for record in records)
    return text.getvalue()
