"""`kneeml doctor`. Its trial of training needs no MLflow, DVC or Prefect."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    topic: str
    text: str
    failed: bool = False


def tell(findings: Iterable[Finding]) -> int:
    """Print each as it comes, and count the failures."""
    failures = 0
    for finding in findings:
        print(f"{finding.topic:<12}{'FAILED: ' * finding.failed}{finding.text}", flush=True)
        failures += finding.failed
    return failures
