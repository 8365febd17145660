"""Table 6: RW and DRW for three values of β on ImageNet-LT.

vitlt study --config=table6:seeds=3
"""

from vitlt.study.paper_tables import IMAGENET_LT, beta_table

TABLES = [beta_table("Table 6: the choice of β on ImageNet-LT", IMAGENET_LT)]
