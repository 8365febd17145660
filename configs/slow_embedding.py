"""Does slowing the patch embedding during reweighting help? Its update is scaled, since Adam would cancel any
scaling of its gradient.

vitlt study --config=slow_embedding:rho=100,seeds=3
"""

from vitlt.study import Claim, Finding, Table
from vitlt.study.paper_tables import CIFAR10_LT

SLOWED = {f"embedding × {rate}": f"drw,freeze.start=0.8,freeze.embed={rate}" for rate in (0.3, 0.1, 0.01)}

TABLES = [
    Table(
        "A slowed patch embedding",
        rows={"DRW": "drw"} | SLOWED | {"FR-PE": "fr_pe"},
        columns=CIFAR10_LT,
        words="vit",
        findings=[Finding(f"The {name} beats plain DRW", [Claim.beats(name, "DRW")]) for name in SLOWED],
    )
]
