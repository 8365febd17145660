"""Table 5: RW and DRW for three values of β on CIFAR-100.

vitlt study --config=table5:seeds=3
"""

from vitlt.study.paper_tables import CIFAR100_LT, beta_table

TABLES = [beta_table("Table 5: the choice of β on CIFAR-100", CIFAR100_LT)]
