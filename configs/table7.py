"""Table 7: the ViT with DRW from epoch 160 and from 240 on CIFAR-10.

vitlt study --config=table7:seeds=3
"""

from vitlt.study.paper_tables import CIFAR10_LT, start_table

TABLES = [start_table("Table 7: when to start reweighting on CIFAR-10", CIFAR10_LT)]
