"""Table 1: a CNN and a ViT with plain cross-entropy, on balanced and imbalanced data.

vitlt study --config=table1:cifar10,seeds=3
"""

from vitlt.study import Claim, Finding, Table
from vitlt.study.paper_tables import CIFAR10_LT, CIFAR100_LT, IMAGENET_LT

TABLES = [
    Table(
        "Table 1: the cost of imbalance",
        rows={"CNN": "cnn", "ViT": "vit"},
        columns=("cifar10,rho=1", *CIFAR10_LT, "cifar100,rho=1", *CIFAR100_LT, "imagenet", *IMAGENET_LT),
        findings=[
            Finding("The ViT loses more to imbalance than the CNN", [Claim({"ViT": 1, "CNN": -1}, of_loss=True)])
        ],
    )
]
