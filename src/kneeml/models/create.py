"""A task's network and loss, from its section of params.yaml."""

from collections.abc import Sequence

from kneeml.models.fusion import objective as fusion
from kneeml.models.objective import Groups, Objective
from kneeml.models.sspe import objective as sspe
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.xray import Xray


def create_objective(
    section: Xray | Mri, groups: Groups, pretrained: bool = True, also: Sequence[str] = ()
) -> Objective:
    """`also` names its further targets."""
    if isinstance(section, Xray):
        return sspe.create_objective(section, groups, pretrained, also)
    return fusion.create_objective(section, groups, pretrained, also)
