"""Can a method aimed at the classifier alone do better than DRW?

vitlt study --config=classifier_only:rho=100,seeds=3
"""

from vitlt.study import Claim, Finding, Table
from vitlt.study.paper_tables import CIFAR10_LT

HEAD_METHODS = {"FR-SA": "fr_sa", "cRT": "crt", "LWS": "lws", "τ-norm": "tau_norm", "post-hoc LA": "posthoc_la"}

TABLES = [
    Table(
        "Methods for the classifier alone",
        rows={"DRW": "drw", "CE": ""} | HEAD_METHODS,
        columns=CIFAR10_LT,
        words="vit",
        findings=[Finding(f"{name} beats DRW", [Claim.beats(name, "DRW")]) for name in HEAD_METHODS],
    )
]
