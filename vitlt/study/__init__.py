"""Studies: tables of runs, trained as a tree so that shared work is done once. Importing this imports no JAX."""

from vitlt.report.records import RunRow
from vitlt.runs.claims import Claim, Finding
from vitlt.study.api import RunsFailed, StudyResult, dry_run, run
from vitlt.study.tables import Table

__all__ = ["Claim", "Finding", "RunRow", "RunsFailed", "StudyResult", "Table", "dry_run", "run"]
