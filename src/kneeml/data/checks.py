"""What a manifest must satisfy, as Great Expectations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import great_expectations.expectations as gxe
import pandas as pd
from great_expectations.expectations.expectation import Expectation

from kneeml.data.manifest import SPLITS, column_of, used
from kneeml.data.reasons import UNREADABLE
from kneeml.workspace.params.schema import Model


@dataclass(frozen=True)
class Check:
    expectation: Expectation
    fault: str
    """What a failure means, and its remedy."""


def plan_checks(
    manifest: pd.DataFrame,
    allowed: Mapping[str, Sequence[str]],
    rules: Mapping[str, tuple[pd.Series, str]],
    models: Mapping[str, Model],
    max_unreadable: float,
) -> tuple[pd.DataFrame, list[Check]]:
    """A table with one column per check and the manifest's index, and the checks on it.

    It holds no ids, as Data Docs show values. Rows that a check is not about are null.
    """
    unreadable = manifest["reason_code"] == UNREADABLE.code
    kept = used(manifest)
    table = pd.DataFrame(index=kept.index.union(manifest.index[unreadable]))
    checks = [
        Check(
            gxe.ExpectTableRowCountToBeBetween(min_value=1),
            "No case can be used. The manifest's `reason` column says why.",
        )
    ]

    def each_in(name: str, column: pd.Series, values: list[object], fault: str) -> None:
        table[name] = column.astype(object)
        checks.append(Check(gxe.ExpectColumnValuesToBeInSet(column=name, value_set=values), fault))

    table["readable"] = ~unreadable
    checks.append(
        Check(
            gxe.ExpectColumnValuesToBeInSet(
                column="readable", value_set=[True], mostly=1 - max_unreadable
            ),
            f"Over {max_unreadable:.1%} of the cases cannot be read. Repair or remove them, or "
            "raise checks.max_unreadable in params.yaml to go on without them.",
        )
    )
    for name, values in {"split": SPLITS, **allowed}.items():
        if name in kept:
            words = ", ".join(filter(None, values))
            fault = f"The {name.removeprefix('label_')} is not one of {words}. Correct it."
            each_in(name, kept[name], list(values), fault)
    for name, (kept_to, fault) in rules.items():
        each_in(name, kept_to, [True], fault)
    for what, column in {"person": "person", "image": "digest"}.items():
        splits = kept.groupby(column)["split"].transform("nunique")
        fault = f"One {what} is in several splits. Put these rows in one, or give no split."
        each_in(f"splits of the {what}", splits, [1], fault)

    for name, model in models.items():
        labels = column_of(kept, f"label_{model.label}")
        classes = labels.map(model.truth_of_label()).map(dict(enumerate(model.classes)))
        for split in SPLITS:
            column = f"{name} classes in {split}"
            table[column] = classes[kept["split"] == split].astype(object)
            counts = ", ".join(f"{(table[column] == c).sum()} of {c}" for c in model.classes)
            least = model.classes_needed(split)
            expectation = gxe.ExpectColumnUniqueValueCountToBeBetween(
                column=column, min_value=least
            )
            fault = (
                f"{name} needs {least} classes in {split}, which has {counts}. Add cases, "
                f"or change the split, or the label and classes of models.{name} in params.yaml."
            )
            checks.append(Check(expectation, fault))
    return table, checks
