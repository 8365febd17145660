"""Every long-tail method in vitlt, on one model.

vitlt study --config=methods:rho=100,seeds=3
"""

from vitlt.study import Table
from vitlt.study.paper_tables import CIFAR10_LT

METHODS = ("ce", "rw", "drw", "rs", "drs", "focal", "ldam", "la", "crt", "lws", "tau_norm", "posthoc_la")

TABLES = [Table("All methods", rows=METHODS, columns=CIFAR10_LT, words="cnn")]
