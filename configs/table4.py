"""Table 4: RW and DRW for three values of β on CIFAR-10.

vitlt study --config=table4:seeds=3
"""

from vitlt.study.paper_tables import CIFAR10_LT, beta_table

TABLES = [beta_table("Table 4: the choice of β on CIFAR-10", CIFAR10_LT)]
