"""Table 8: the ViT with DRW from epoch 160 and from 240 on CIFAR-100.

vitlt study --config=table8:seeds=3
"""

from vitlt.study.paper_tables import CIFAR100_LT, start_table

TABLES = [start_table("Table 8: when to start reweighting on CIFAR-100", CIFAR100_LT)]
