"""The practitioner's page, which `fit` and `evaluate` share. It needs no other file."""

import base64
import io
import warnings
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from vitlt.report import account_text, formats
from vitlt.report.output import write_files
from vitlt.runs.folder import Row, read_json

if TYPE_CHECKING:
    from vitlt.inference.evaluation import Evaluation

_REMAKE = "Restore it from a copy, or repeat the `vitlt fit` command that made it."
_MOST_IN_MATRIX = 50


def is_fit(folder: Path) -> bool:
    """One of format 1 is a run, and has a run's report."""
    return (folder / "result.json").is_file() and "fit" in read_json(folder / "result.json")


def write_fit_report(folder: Path, out: Path) -> Path:
    result, gallery = (
        read_json(folder / name, _REMAKE) if (folder / name).exists() else {}
        for name in ("result.json", "gallery.json")
    )
    return write_page(result, gallery, folder.resolve().name, out)


def write_evaluation(evaluation: "Evaluation", out: str | Path) -> Path:
    return write_page(evaluation.scores, {"confusions": evaluation.confusions()}, Path(out).name, Path(out))


def write_page(result: Row, gallery: Row, title: str, out: Path) -> Path:
    """`result` holds an `evaluation.account.account`, and `gallery` any of "confusions", "repeats" and "suspects"."""
    alerts, sentences = account_text.summary(result)
    classes = account_text.class_sheet(result)
    environment = jinja2.Environment(loader=jinja2.PackageLoader("vitlt.report", "."), autoescape=True)
    page = environment.get_template("account.html").render(
        title=title,
        result=result,
        fit=result.get("fit"),
        gallery=gallery,
        alerts=alerts,
        sentences=sentences,
        classes=classes,
        matrix=_matrix(result),
        plots=_plots(result),
        text=account_text,
    )
    columns = {
        "class": "classes",
        "images": "test_counts",
        "groups": "group_counts",
        "recall": "per_class",
        "precision": "precision",
    }
    records = [{name: result[key][i] for name, key in columns.items()} for i in range(len(result["classes"]))]
    files = {"index.html": page, "per_class.csv": formats.csv_text(records), "per_class.md": formats.markdown(classes)}
    write_files(out, {name: text.encode(errors="replace") for name, text in files.items()})
    return out / "index.html"


def _matrix(result: Row) -> dict[str, Any]:
    """Each cell's count and its share of the row. Of very many classes, those in the commonest mistakes."""
    counts = Counter({(label, guess): count for label, guess, count in result["confusion"]})
    involved = [i for pair, _ in counts.most_common() if pair[0] != pair[1] for i in pair]
    shown = sorted(list(dict.fromkeys([*involved, *range(len(result["classes"]))]))[:_MOST_IN_MATRIX])
    rows = [[(counts[i, j], counts[i, j] / max(1, result["test_counts"][i])) for j in shown] for i in shown]
    return {"names": [result["classes"][i] for i in shown], "rows": rows}


def _plots(result: Row) -> dict[str, str]:
    import matplotlib  # slow to import

    from vitlt.report.account_plots import figures
    from vitlt.report.plots import STYLE

    plots = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables still show such a class name
        for name, figure in figures(result).items():
            figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
            plots[name] = base64.b64encode(svg.getvalue()).decode()
    return plots
