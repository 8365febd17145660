"""Every long-tail method that trains from scratch with no teacher, on `quick`'s network and training recipe.

vitlt study --config=methods:seeds=3

Add a model or a data set to see them on that instead, as in `methods:resnet32` or `methods:digits`.
"""

from vitlt.study import Claim, Finding, Table

METHODS = {
    "CE": "ce",
    "RW": "rw",
    "DRW": "drw",
    "RS": "rs",
    "DRS": "drs",
    "Focal": "focal",
    "LDAM": "ldam",
    "LA": "la",
    "cRT": "crt",
    "LWS": "lws",
    "τ-norm": "tau_norm",
    "post-hoc LA": "posthoc_la",
    "MiSLAS": "mislas",
    "WB": "wb",
    "DRW + SAM": "drw,sam",
    "SADE": "sade",
    "ProCo": "proco",
}

# What each method's paper claims over the method that it builds on.
_PUBLISHED = [
    ("DRW", "CE"),
    ("LDAM", "DRW"),
    ("LA", "CE"),
    ("MiSLAS", "LWS"),
    ("WB", "CE"),
    ("DRW + SAM", "DRW"),
    ("SADE", "LA"),
    ("ProCo", "LA"),
]

TABLES = [
    Table(
        "All methods",
        rows=METHODS,
        columns=("cifar10,rho=100",),
        words="quicknet",
        metrics=("accuracy", "many", "medium", "few", "ece", "time"),
        findings=[Finding(f"{method} beats {other}", [Claim.beats(method, other)]) for method, other in _PUBLISHED],
    )
]
