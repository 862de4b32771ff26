"""Where the cases went, and who they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kneeml.core.counts import count_of
from kneeml.data.manifest import NAMELESS, column_of, prefixed
from kneeml.data.summary import nameless
from kneeml.evaluation.subgroups import group_of, in_order, numbers_in, values_of

AGE = "Age in years, as mean ± SD (range)"
DESCRIBED = ("age", "sex", "site", "scanner")
MOST_GROUPS = 12
OLDEST = 120
"""A greater age is a code for a missing one, such as 999."""
SEXES = {"F": "female", "M": "male"}


@dataclass(frozen=True)
class Part:
    """One split in the flow of cases."""

    cases: pd.DataFrame
    """Its column `refusal` says why a case was refused, or is blank."""

    @property
    def used(self) -> pd.DataFrame:
        return self.cases[self.cases["refusal"] == ""]

    @property
    def refused(self) -> pd.DataFrame:
        return self.cases[self.cases["refusal"] != ""]

    @property
    def nameless(self) -> int:
        return nameless(self.used)

    @property
    def patients(self) -> "pd.Series[str]":
        """Each used case's. `adapt` groups people whose images look alike, who may be strangers."""
        groups, ids = self.used["person"], column_of(self.used, "person_id")
        return groups.mask(groups.astype(str).str.startswith(NAMELESS) & (ids != ""), ids)

    @property
    def people(self) -> int | None:
        """None unless every case names its person."""
        return None if self.nameless else self.patients.nunique()

    @property
    def whose(self) -> str:
        return f" of {count_of(self.people, 'patients')}" if self.people else ""

    def demographics(self) -> dict[str, str]:
        """Age and sex, where they are given. Each patient counts once, at their youngest."""
        cases, patients = self.used, self.patients
        ages, sexes = numbers_in(values_of(cases, "age")), values_of(cases, "sex")
        ages = ages.where(ages.between(1, OLDEST)).groupby(patients).min()
        sexes = sexes.replace(SEXES).str.lower().where(sexes != "").groupby(patients).first()
        rows = {}
        if len(known := ages.dropna()):
            spread = f" ± {known.std():.1f}" if len(known) > 1 else ""
            rows[AGE] = f"{known.mean():.1f}{spread} ({known.min():g} to {known.max():g})"
            if len(known) < len(ages):
                rows[AGE] += f", not given for {len(ages) - len(known)}"
        if sexes.notna().any():
            counts = sexes.fillna("not given").value_counts().head(MOST_GROUPS).items()
            rows["Sex"] = ", ".join(f"{n} {sex:.40} ({n / len(sexes):.0%})" for sex, n in counts)
        return rows

    def by_class(self, classes: Sequence[str], refused: bool = False) -> dict[str, int]:
        truth = (self.refused if refused else self.used)["truth"]
        return dict(zip(classes, np.bincount(truth, minlength=len(classes)).tolist(), strict=True))

    def reasons(self) -> "pd.Series[int]":
        return self.refused["refusal"].value_counts()


def who_is_in(parts: Mapping[str, Part]) -> dict[str, list[str]]:
    """For each band of age, sex, site and scanner that is given: its cases in each part."""
    rows = {}
    for name in DESCRIBED:
        groups = [group_of(part.used, name) for part in parts.values()]
        if ((every := pd.concat(groups)) == "").all():
            continue
        common = set(every[every != ""].value_counts().index[:MOST_GROUPS])
        names = {value: value if value in common else "other" for value in set(every)}
        groups = [group.map(names | {"": "not given"}) for group in groups]
        for value in in_order(pd.concat(groups)):
            members = [group == value for group in groups]
            rows[f"{name} {value:.40}"] = [f"{m.sum()} ({m.mean():.0%})" for m in members]
    return rows


def own_columns(cases: pd.DataFrame) -> pd.DataFrame:
    """The other columns of the user's table, and what the DICOM headers say of the patients."""
    stated = [column for column in prefixed(cases, "header_") if any(cases[column])]
    return cases[prefixed(cases, "extra_") + stated]
