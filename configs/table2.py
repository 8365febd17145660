"""Table 2: reweighting from the start (RW) and after 80% of training (DRW).

vitlt study --config=table2:cifar10,seeds=3
"""

from vitlt.study import Claim, Finding, Table
from vitlt.study.paper_tables import CIFAR10_LT, CIFAR100_LT, IMAGENET_LT

TABLES = [
    Table(
        "Table 2: reweighting, at once or deferred",
        rows={"CNN, RW": "cnn,rw", "CNN, DRW": "cnn,drw", "ViT, RW": "vit,rw", "ViT, DRW": "vit,drw"},
        columns=CIFAR10_LT + CIFAR100_LT + IMAGENET_LT,
        findings=[Finding("DRW beats RW", [Claim.beats("CNN, DRW", "CNN, RW"), Claim.beats("ViT, DRW", "ViT, RW")])],
    )
]
