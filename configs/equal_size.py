"""Is the ViT hurt by imbalance, or only by having fewer images? A balanced set of the same size, and so the same
number of steps, tells them apart.

vitlt study --config=equal_size:rho=100,seeds=3
"""

from vitlt.study import Claim, Finding, Table
from vitlt.study.paper_tables import CIFAR10_LT

DATA = {"long-tailed": "", "re-sampled": "rs", "balanced, same size": "equal_size"}
VIT_GAINS_MORE = {
    "ViT, balanced, same size": 1,
    "ViT, long-tailed": -1,
    "CNN, balanced, same size": -1,
    "CNN, long-tailed": 1,
}

TABLES = [
    Table(
        "Imbalance or size",
        rows={
            f"{model}, {name}": f"{model.lower()},{words}" for model in ("CNN", "ViT") for name, words in DATA.items()
        },
        columns=CIFAR10_LT,
        findings=[
            Finding("Imbalance itself hurts the ViT", [Claim.beats("ViT, balanced, same size", "ViT, long-tailed")]),
            Finding("At equal size, it hurts the ViT more than the CNN", [Claim(VIT_GAINS_MORE)]),
        ],
    )
]
