"""The report as one HTML page that needs no other file. Each plot is also saved as a PDF."""

import base64
import io
import warnings
from collections.abc import Iterator

import jinja2
import matplotlib

from vitlt.report.formats import slug
from vitlt.report.plots import PLOTS, STYLE
from vitlt.report.sheets import Group, Report, Section


def page_files(report: Report) -> dict[str, str | bytes]:
    files: dict[str, str | bytes] = {}

    def plots(section: Section, group: Group) -> Iterator[tuple[str, bytes]]:
        for title, draw in PLOTS.items():
            if figure := draw(group):
                figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
                figure.set_layout_engine("none")  # laying it out is most of the time, and is now done
                place = (
                    f"{report.sections.index(section) + 1} {section.title.partition(':')[0][:60]} {group.title[:60]}"
                )
                figure.savefig(pdf := io.BytesIO(), format="pdf")
                files[f"plots/{slug(f'{place} {title}')}.pdf"] = pdf.getvalue()
                yield title, svg.getvalue()

    environment = jinja2.Environment(loader=jinja2.PackageLoader("vitlt.report", "."), autoescape=True)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables still show such a class name
        files["index.html"] = environment.get_template("page.html").render(report=report, plots=plots)
    return files
