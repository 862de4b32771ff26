"""OARSI grades as further targets: their heads, and their labels under mirroring and exchange.

Preprocessing makes every knee a right one, so a lateral target is that of the image's left side.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from kneeml.core.target import OARSI_GRADES
from kneeml.models.sspe.head import SeverityHead

LATERAL_REGION, MEDIAL_REGION = 4, 6


class FurtherHeads(nn.ModuleDict):
    """One score for each target, from which a rare grade borrows what the others have taught."""

    def __init__(self, names: Sequence[str], features: int) -> None:
        super().__init__({name: SeverityHead(features, OARSI_GRADES) for name in names})

    def append_to(self, logits: Tensor, features: Tensor) -> Tensor:
        if not self:
            return logits
        return torch.cat([logits, *(head(features) for head in self.values())], dim=1)


def split_logits(logits: Tensor, names: Sequence[str]) -> tuple[Tensor, ...]:
    """A network's logits as the main target's, and then each further one's."""
    if not names:
        return (logits,)
    sizes = [OARSI_GRADES] * len(names)
    return tuple(logits.split_with_sizes([logits.shape[1] - sum(sizes), *sizes], dim=1))


def mirrored_labels(labels: Tensor, names: Sequence[str], is_mirrored: Tensor) -> Tensor:
    """A mirrored knee has the other compartment's grades, or -1 where those are not learnt."""
    columns = []
    for name in names:
        feature, compartment = name.rsplit("_", 1)
        other = f"{feature}_{'lateral' if compartment == 'medial' else 'medial'}"
        columns.append(names.index(other) if other in names else -1)
    return torch.where(is_mirrored[:, None], pad(labels, (0, 1), value=-1)[:, columns], labels)


def exchanged_labels(
    labels: Tensor, names: Sequence[str], donors: dict[int, Tensor], target: Tensor
) -> Tensor:
    """Each grade is that of the knee which gave its compartment. `donors` is by key region."""
    regions = [MEDIAL_REGION if name.endswith("medial") else LATERAL_REGION for name in names]
    return labels.gather(0, torch.stack([donors.get(region, target) for region in regions], dim=1))
