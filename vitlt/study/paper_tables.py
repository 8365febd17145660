"""The pieces that several of the paper's tables have in common."""

from itertools import product

from vitlt.runs.claims import Claim, Finding
from vitlt.study.tables import Table

BETAS = ("0.99", "0.999", "0.9999")
FAMILIES = ("CNN", "ViT")
CIFAR10_LT = ("cifar10,rho=10", "cifar10,rho=100")
CIFAR100_LT = ("cifar100,rho=10", "cifar100,rho=100")
IMAGENET_LT = ("imagenet_lt",)


def beta_table(title: str, columns: tuple[str, ...]) -> Table:
    """Tables 4 to 6."""
    rows = {
        f"{family}, {method}, β={beta}": f"{family.lower()},{method.lower()},beta={beta}"
        for family, method, beta in product(FAMILIES, ("RW", "DRW"), BETAS)
    }

    def best(family: str, beta: str, where: str = "") -> list[Claim]:
        others = (other for other in BETAS if other != beta)
        return [Claim.beats(f"{family}, DRW, β={beta}", f"{family}, DRW, β={other}", where) for other in others]

    usual = best("CNN", "0.9999") + best("ViT", "0.9999", "rho=10") + best("ViT", "0.9999", "imagenet_lt")
    findings = [
        Finding("With DRW, β = 0.9999 is best, apart from the ViT at ρ = 100", usual),
        Finding("For the ViT at ρ = 100, β = 0.999 is best", best("ViT", "0.999", "rho=100")),
    ]
    return Table(title, rows, columns, findings=findings)


def start_table(title: str, columns: tuple[str, ...]) -> Table:
    """Tables 7 to 9."""
    rows = {f"DRW-{start}, β={beta}": f"drw{start},beta={beta}" for start, beta in product((160, 240), BETAS)}
    later = [Claim.beats(f"DRW-240, β={beta}", f"DRW-160, β={beta}") for beta in BETAS]
    return Table(title, rows, columns, "vit", findings=[Finding("Reweighting later is better", later)])
