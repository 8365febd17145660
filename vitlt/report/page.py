"""The report as one HTML page that needs no other file. Each plot is also saved as a PDF."""

import base64
import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import jinja2
import matplotlib

from vitlt.report.plots import PLOTS, STYLE
from vitlt.report.sheets import Group, Report, Section


def page(report: Report, pdf_folder: Path) -> str:
    def plots(section: Section, group: Group) -> Iterator[tuple[str, bytes]]:
        for title, draw in PLOTS.items():
            if figure := draw(group):
                figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
                figure.set_layout_engine("none")  # laying it out is most of the time, and is now done
                place = (
                    f"{report.sections.index(section) + 1} {section.title.partition(':')[0][:60]} {group.title[:60]}"
                )
                name = re.sub(r"[^a-z0-9]+", "-", f"{place} {title}".replace("ρ", "rho").lower())
                figure.savefig(pdf_folder / f"{name}.pdf")
                yield title, svg.getvalue()

    environment = jinja2.Environment(loader=jinja2.PackageLoader("vitlt.report", "."), autoescape=True)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables still show such a class name
        return environment.get_template("page.html").render(report=report, plots=plots)
