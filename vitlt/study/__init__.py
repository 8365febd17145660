"""Studies: tables of runs, trained as a tree so that shared work is done once."""

from vitlt.study.tables import Claim, Finding, Table

__all__ = ["Claim", "Finding", "Table"]
