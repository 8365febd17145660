"""Table 10: Table 3 with reweighting and freezing from epoch 160 and from 240.

vitlt study --config=table10:cifar10,seeds=3
"""

from vitlt.study import Claim, Finding, Table
from vitlt.study.paper_tables import CIFAR10_LT, CIFAR100_LT

STARTS = (160, 240)
METHODS = {"DRW": "drw", "FR-PE": "fr_pe", "FR-SA": "fr_sa", "FR-ALL": "fr_all"}
ORDER = (("DRW", "FR-SA"), ("FR-PE", "FR-SA"), ("FR-SA", "FR-ALL"))

TABLES = [
    Table(
        "Table 10: freezing from two starts",
        rows={f"{name}-{start}": f"{word}{start}" for start in STARTS for name, word in METHODS.items()},
        columns=CIFAR10_LT + CIFAR100_LT,
        words="vit",
        findings=[
            Finding(
                "From either start, DRW and FR-PE beat FR-SA, which beats FR-ALL",
                [Claim.beats(f"{better}-{start}", f"{worse}-{start}") for start in STARTS for better, worse in ORDER],
            )
        ],
    )
]
