"""Table 9: the ViT with DRW from epoch 160 and from 240 on ImageNet-LT.

vitlt study --config=table9:seeds=3
"""

from vitlt.study.paper_tables import IMAGENET_LT, start_table

TABLES = [start_table("Table 9: when to start reweighting on ImageNet-LT", IMAGENET_LT)]
