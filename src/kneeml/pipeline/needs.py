"""What each model asks of a data set's split."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import pandas as pd

from kneeml.data.people import real_ids
from kneeml.data.readings import is_blind
from kneeml.data.splits import Needs
from kneeml.data.trained_on import MARKS, TrainedOn, marks_of
from kneeml.errors import KneemlError
from kneeml.registry.lookup import find_package
from kneeml.workspace import Workspace
from kneeml.workspace.key import find_key
from kneeml.workspace.params.schema import Model, Selection


def needs_of(
    workspace: Workspace, models: Iterable[Model], select: Selection
) -> Callable[[pd.DataFrame], list[Needs]]:
    """For a data set's readable cases, before they are placed."""
    min_cases = workspace.params().gate.min_cases

    def of_model(model: Model, cases: pd.DataFrame) -> Needs:
        labels = cases.get(f"label_{model.label}", pd.Series("", cases.index))
        truth = labels.map(model.truth_of_label()).fillna(-1).astype(int)
        can_judge = is_blind(cases)
        # A start that this pipeline has yet to train is for the cohort stage to name.
        with suppress(KneemlError):
            if model.start_from:
                seen = TrainedOn.load(find_package(workspace, model.start_from))
                marked = cases.assign(
                    person_id=real_ids(cases["person"]), own_ids="yes" if select.own_ids else ""
                )
                marked[MARKS] = marks_of(marked, find_key(workspace), marked[:0])
                can_judge &= ~seen.in_training(marked)
        return Needs(list(model.classes), truth, can_judge, min_cases)

    return lambda cases: [of_model(model, cases) for model in models]
