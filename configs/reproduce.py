"""The paper's central runs, on CIFAR-10 at ρ = 100. Those of a model share a trunk, apart from RW.

vitlt study --config=reproduce:resnet32
vitlt study --config=reproduce:deit_t
"""

from vitlt.study import Claim, Finding, Table

COLUMNS = ("cifar10,rho=100",)
CNN = {"CE": "ce", "DRW": "drw"}
VIT = CNN | {"FR-PE": "fr_pe", "FR-SA": "fr_sa", "FR-ALL": "fr_all", "RW": "rw"}
FINDINGS = [Finding("DRW beats CE", [Claim.beats("DRW", "CE")])]

TABLES = [
    Table("ResNet", rows=CNN, columns=COLUMNS, words="cnn", findings=FINDINGS),
    Table("ViT", rows=VIT, columns=COLUMNS, words="vit", findings=FINDINGS),
]
