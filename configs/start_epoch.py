"""Is there a best epoch at which to start reweighting? The last row picks one on validation data.

vitlt study --config=start_epoch:rho=100,seeds=3
"""

from vitlt.study import Table
from vitlt.study.paper_tables import CIFAR10_LT

STARTS = {f"from {share}%": share / 100 for share in (0, 20, 40, 60, 80, 90)}

TABLES = [
    Table(
        "When to start reweighting",
        rows={"never": ""}
        | {name: f"reweight.start={start}" for name, start in STARTS.items()}
        | {"chosen on validation": "reweight.start=" + "|".join(map(str, STARTS.values()))},
        columns=CIFAR10_LT,
        words="vit",
    )
]
