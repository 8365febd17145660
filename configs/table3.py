"""Table 3: DRW with the patch embedding frozen (FR-PE), the blocks too (FR-SA), and everything (FR-ALL).

vitlt study --config=table3:cifar10,seeds=3
"""

from vitlt.study import Claim, Finding, Table
from vitlt.study.paper_tables import CIFAR10_LT, CIFAR100_LT

# What a component adds is the gap between the row that trains it and the next, which does not.
HEAD_OVER_BLOCKS = Claim({"FR-SA": 2, "FR-ALL": -1, "FR-PE": -1})
HEAD_OVER_EMBEDDING = Claim({"FR-SA": 1, "FR-ALL": -1, "DRW": -1, "FR-PE": 1})

TABLES = [
    Table(
        "Table 3: which part of the ViT reweighting works through",
        rows={"DRW": "drw", "FR-PE": "fr_pe", "FR-SA": "fr_sa", "FR-ALL": "fr_all"},
        columns=CIFAR10_LT + CIFAR100_LT,
        words="vit",
        findings=[
            Finding("The head matters most", [HEAD_OVER_BLOCKS, HEAD_OVER_EMBEDDING]),
            Finding("The embedding hardly matters: under a point", [Claim({"DRW": 1, "FR-PE": -1}, within=0.01)]),
        ],
    )
]
