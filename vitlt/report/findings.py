"""A table's findings, with each claim put as a sentence and judged."""

from vitlt.report import contrasts
from vitlt.report.measures import measure
from vitlt.report.sheets import DETAIL, Sheet
from vitlt.report.view import TableView
from vitlt.runs.claims import Claim

_NOTE = (
    "A finding is supported if every interval agrees with it, and contradicted if any rules it out. One seed, or seeds "
    "with no spread, can do neither. Intervals cover training seeds only, and are not widened for several comparisons."
)


def findings_sheet(view: TableView) -> Sheet:
    rows = []
    for finding in view.table.findings:
        tests = []
        for claim in finding.claims:
            shown = measure(claim.metric)
            for column, estimate in contrasts.tests_of(claim, view.table, view.scores(shown)):
                place = f"{column}: " if len(view.columns) > 1 else ""
                size = f"{estimate.text(shown)} {shown.unit}" if estimate else "not run"
                tests.append([f"{DETAIL}{place}{sentence(claim)}", size, contrasts.verdict(claim, estimate)])
        if tests:
            rows += [[finding.text, "", contrasts.overall([test[2] for test in tests]).upper()], *tests]
    return Sheet("Findings", ["", "difference (95% interval)", "verdict"], rows, [_NOTE], prose=(0,))


def sentence(claim: Claim) -> str:
    shown = measure(claim.metric)
    what = f"{shown.noun} lost to imbalance" if claim.of_loss else shown.noun
    near = None if claim.within is None else f"within {shown.text(claim.within)} {shown.unit} of"
    match _units(claim, 1), _units(claim, -1):
        case [higher], [lower] if claim.of_loss and not near:
            return f"{higher} loses more {shown.noun} to imbalance than {lower} does."
        case [higher], [lower]:
            return f"The {what} of {higher} is {near or 'higher than'} that of {lower}."
        case [to, other_from], [start, other_to]:  # (to - start) - (other_to - other_from)
            size = near or "larger than"
            return f"The rise in {what} from {start} to {to} is {size} that from {other_from} to {other_to}."
    terms = ", ".join(f"{weight:g} for {row}" for row, weight in claim.weights.items())
    return f"The sum of {what}, with weights of {terms}, is {near or 'above'} zero."


def _units(claim: Claim, sign: int) -> list[str]:
    """The rows with this sign, each as often as its weight. Empty unless the weights are small whole numbers."""
    if any(abs(weight) not in (1, 2) for weight in claim.weights.values()):
        return []
    return [row for row, weight in claim.weights.items() for _ in range(int(sign * weight))]
