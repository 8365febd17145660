"""Sheets as Markdown and LaTeX, and records as CSV. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from vitlt.report.sheets import Sheet
from vitlt.text import printable, spreadsheet_safe

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end, these two would be read as its options
    "*": "{*}",
    "ρ": r"$\rho$",
    "β": r"$\beta$",
    "τ": r"$\tau$",
    "±": r"$\pm$",
    "×": r"$\times$",
}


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

    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{text(' '.join([f'{sheet.title}.', *sheet.notes]))}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(sheet.header) - 1)}}}",
        r"\toprule",
        line(sheet.header),
        r"\midrule",
        *map(line, sheet.rows),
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
