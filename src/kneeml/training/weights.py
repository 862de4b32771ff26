"""A packaged model's torch weights, for explaining it and for training it further."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn.functional import pad

from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.models.create import create_objective
from kneeml.models.objective import Groups, Objective
from kneeml.prediction.packages import settings_of, stated_id
from kneeml.runtime.bundle import BUNDLE
from kneeml.training.record import RunRecord
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.xray import GRADES, Xray

WEIGHTS_FILE, RECORD_FILE = "weights.safetensors", "run.json"
HEAD, THRESHOLDS, FURTHER_HEADS = "network.head.", "network.head.thresholds", "network.also."


@dataclass(frozen=True)
class Trained:
    package: Path
    folder: Path
    """Of its weights and its run's record."""

    @staticmethod
    def find(package: Path) -> "Trained | None":
        """They lie in the starter's bundle, in an export, and beside any other package."""
        for folder in (package / BUNDLE, package, package.parent):
            if (folder / WEIGHTS_FILE).exists() and (folder / RECORD_FILE).exists():
                return Trained(package, folder)
        return None

    @staticmethod
    def require(package: Path) -> "Trained":
        if (trained := Trained.find(package)) is None:
            raise KneemlError(
                f"{package} comes without its {WEIGHTS_FILE}, which this needs. Name the "
                "registered model, or export it again."
            )
        return trained

    @property
    def model_id(self) -> str:
        return stated_id(self.package)

    def section(self) -> Xray | Mri:
        record = RunRecord.load(self.folder / RECORD_FILE)
        return record.checked_section(settings_of(self.package).task)

    def weights(self) -> dict[str, Tensor]:
        return load_file(self.folder / WEIGHTS_FILE)

    def restore(self) -> Objective:
        settings = settings_of(self.package)
        groups = list(settings.target.classes.values())
        also = [target.name for target in settings.targets[1:]]
        objective = create_objective(self.section(), groups, pretrained=False, also=also)
        objective.load_state_dict(self.weights())
        return objective.eval()


def save_weights(objective: Objective, file: Path) -> None:
    state = objective.state_dict()
    write_whole(file, save({key: value.contiguous() for key, value in state.items()}))


def load_pretrained(objective: Objective, start: Trained, groups: Groups) -> None:
    """Load another model's weights, for these classes. A classifier that differs starts afresh.

    A severity score holds for any classes, and gets new thresholds.
    """
    state, saved = objective.state_dict(), start.weights()
    # The start's sites are not these.
    saved |= {key: state[key] for key in state if key == "site_thresholds"}
    # A CNN's classifier goes on reading its features where it becomes a stem, which come last.
    if not any(".vit." in key for key in saved):
        for key in {f"{HEAD}weight", f"{HEAD}severity.weight"} & {*saved} & {*state}:
            saved[key] = pad(saved[key], (state[key].shape[1] - saved[key].shape[1], 0))
    unfit = {key for key in state if key not in saved or saved[key].shape != state[key].shape}
    if any(objective.depth(key) > 0 for key in unfit):
        raise KneemlError(
            "params.yaml: the network does not fit the weights of `start_from`. Leave its "
            "architecture out of the model's `recipe` and of the search."
        )
    head = {key for key in state if key.startswith(HEAD)}
    of_main = {key for key in unfit if not key.startswith(FURTHER_HEADS)}
    if of_main != {THRESHOLDS} and of_main & head:
        unfit |= head
    elif of_main == {THRESHOLDS} and len(saved[THRESHOLDS]) == GRADES - 1 >= max(groups[-1]):
        between = [saved[THRESHOLDS][max(low) : min(high)].mean() for low, high in pairwise(groups)]
        state[THRESHOLDS] = torch.stack(between)
    loaded = {key: value for key, value in saved.items() if key in state or ".scaling." in key}
    objective.load_state_dict(loaded | {key: state[key] for key in unfit})
    objective.begins_trained = not unfit
