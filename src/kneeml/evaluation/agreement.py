"""How well readers agree with themselves, with each other and with a model.

The review page shows it in a light install, so it needs only numpy and pandas.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneeml.core.reading import Reading, reference_grade
from kneeml.core.target import Target
from kneeml.data.manifest import NAMELESS
from kneeml.evaluation import metrics
from kneeml.evaluation.intervals import Estimate, Jackknife, Statistic
from kneeml.evaluation.predictions import Predictions

READINGS = ["knee", "person", "target", "reader", "kind", "blind", "grade"]
"""`knee` names a knee at a visit. `grade` is a label, `blind` a bool, and `kind` a `Reading`'s."""
CALLS = ["knee", "target", "call"]
"""`call` is the name of the model's class."""
MIN_PEOPLE = 10
"""On fewer there is no kappa."""
Comparison = Literal["within", "between", "model", "consensus"]
Grades = NDArray[np.int64]
"""Each knee's class, or -1 for none."""


@dataclass(frozen=True)
class Pair:
    """Two sets of grades, on the knees that have both."""

    comparison: Comparison
    first: str
    second: str
    table: Predictions
    """The first's grades are its `y_true`, and the second's its `y_pred`."""

    @property
    def people(self) -> int:
        return len(set(self.table.people))

    @property
    def same(self) -> Estimate:
        """The share of knees in the same class."""
        return self.table.jackknife.share(self.table.y_true == self.table.y_pred).estimate()

    @property
    def why_no_kappa(self) -> str:
        if self.people < MIN_PEOPLE:
            return f"fewer than {MIN_PEOPLE} people"
        grades = {self.first: self.table.y_true, self.second: self.table.y_pred}
        constant = [name for name, given in grades.items() if not np.ptp(given)]
        return f"one class alone from {' and '.join(constant)}" if constant else ""

    @cached_property
    def kappa(self) -> Estimate | None:
        """Quadratic, which for two classes is Cohen's."""
        table = self.table
        if self.why_no_kappa:
            return None
        return _kappa(table.y_true, table.y_pred, table.jackknife).estimate()


@dataclass(frozen=True)
class Closeness:
    """The model's mean kappa with the readers, against theirs with each other."""

    with_model: Estimate
    among_readers: Estimate
    difference: Estimate
    knees: int
    people: int


@dataclass(frozen=True)
class Agreement:
    """For one endpoint of one target."""

    target: str
    classes: list[str]
    readers: list[str]
    pairs: list[Pair]
    closeness: Closeness | None
    undecided: int
    """Knees on which the readers differ, with no consensus. Their median stands in for it."""
    left_out: Counter[str]
    """Readings, by reason."""
    is_named: bool
    """Whether every knee names its person. Otherwise the number of people is not known."""
    unit: str
    """What its cases are called: knees, or exams."""

    @property
    def endpoint(self) -> str:
        lowest, *_, highest = self.classes
        return f"{lowest} to {highest}" if self.classes[2:] else f"{highest} against {lowest}"

    @property
    def kappa_name(self) -> str:
        return "quadratic kappa" if self.classes[2:] else "kappa"

    @property
    def answer(self) -> str:
        """Is the model as close to the readers as they are to each other?"""
        if not (closeness := self.closeness):
            return (
                "Whether the model is as close to the readers as they are to each other cannot be "
                f"told. That needs two blind readers of the same {MIN_PEOPLE} people or more, who "
                "each use several classes, and the model's answers for those "
                f"{self.unit}."
            )
        difference = closeness.difference
        if difference.low > 0:
            verdict = "The model is closer to these readers than they are to each other."
        elif difference.high < 0:
            verdict = "The model is further from these readers than they are from each other."
        else:
            verdict = (
                f"These {self.unit} do not show whether the model is closer to these readers than "
                "they are to each other, or further from them: its kappa may be up to "
                f"{-difference.low:.3f} below theirs, or up to {difference.high:.3f} above."
            )
        whose = f" of {closeness.people} people" * self.is_named
        return (
            f"{verdict} For {self.endpoint}, on {closeness.knees} {self.unit}{whose}, "
            f"its mean {self.kappa_name} with a reader is {closeness.with_model.value:.3f}"
            f", and theirs with each other is {closeness.among_readers.value:.3f}. The difference "
            f"is {difference.value:.3f} (95% interval {difference.low:.3f} to "
            f"{difference.high:.3f})."
        )


def measure_agreement(
    readings: pd.DataFrame, calls: pd.DataFrame, targets: Sequence[Target], unit: str
) -> list[Agreement]:
    """For each target that has readings. The KL grades add the endpoint KL-2 or worse.

    The tables have the columns `READINGS` and `CALLS`. Readings are in the order of their making.
    """
    agreements = []
    for target in targets:
        graded = readings[(readings["target"] == target.name) & readings["grade"].notna()]
        if not target.classes or graded.empty:
            continue
        called = calls[calls["target"] == target.name].set_index("knee")["call"]
        lowest_label = called.map({name: labels[0] for name, labels in target.classes.items()})
        for endpoint in _endpoints(target):
            agreements.append(_agreement(graded, lowest_label, endpoint, unit))
    return agreements


def _endpoints(target: Target) -> list[Target]:
    if not target.is_kl_scale:
        return [target]
    names, cut = target.class_names, metrics.first_positive(target.classes)
    below, positive = list(range(cut)), list(range(cut, len(names)))
    classes = {f"below {names[cut]}": below, metrics.positive_name(names): positive}
    return [target, Target(target.name, classes)]


def _agreement(
    readings: pd.DataFrame, calls: "pd.Series[int]", target: Target, unit: str
) -> Agreement:
    classes = target.class_names
    class_of = {label: n for n, labels in enumerate(target.classes.values()) for label in labels}
    blind = readings[readings["blind"].astype(bool)]
    # A knee has one consensus, whoever wrote it down.
    blind = blind.assign(reader=blind["reader"].mask(blind["kind"] == "consensus", ""))
    standing = blind.drop_duplicates(["knee", "reader", "kind"], keep="last")
    left_out = Counter[str]()
    left_out["made with the model's answer in view"] = len(readings) - len(blind)
    left_out["replaced by a later one"] = len(blind) - len(standing)
    left_out["of a grade that the model has no class for"] = int(
        (~standing["grade"].isin(list(class_of))).sum()
    )
    person = standing["person"].replace("", None).groupby(standing["knee"], sort=False).first()
    knees = person.index
    # A knee that names no person counts by itself.
    people = ("person " + person.astype("str")).fillna("knee " + knees.to_series().astype("str"))

    def in_classes(labels: "pd.Series[int]") -> Grades:
        return np.array(labels.reindex(knees).map(class_of).fillna(-1), np.int64)

    def by_reader(kind: str) -> dict[str, Grades]:
        groups = standing[standing["kind"] == kind].set_index("knee").groupby("reader")
        return {str(reader): in_classes(rows["grade"]) for reader, rows in groups}

    first, repeat, model = by_reader("first"), by_reader("repeat"), in_classes(calls)
    consensus, undecided = _consensus(standing)
    sets: list[tuple[Comparison, str, str, Grades, Grades]] = []
    for a, b in combinations(first, 2):
        sets.append(("between", a, b, first[a], first[b]))
    for reader in filter(repeat.__contains__, first):
        sets.append(("within", reader, f"{reader}, again", first[reader], repeat[reader]))
    for reader in first:
        sets.append(("model", reader, "the model", first[reader], model))
    sets.append(("consensus", "the consensus", "the model", in_classes(consensus), model))
    pairs = []
    for comparison, a, b, y_true, y_pred in sets:
        if (both := (y_true >= 0) & (y_pred >= 0)).any():
            cases = pd.DataFrame({"person": people.to_numpy(), "truth": y_true})
            table = Predictions(cases, classes, np.eye(len(classes))[y_pred], y_pred)
            pairs.append(Pair(comparison, a, b, table.subset(both)))
    closeness = _closeness(list(first.values()), model, people.to_numpy(str))
    unsettled = int((knees.isin(undecided) & (model >= 0)).sum())
    is_named = not people.str.startswith(("knee ", f"person {NAMELESS}")).any()
    return Agreement(
        target.name, classes, list(first), pairs, closeness, unsettled, +left_out, is_named, unit
    )


def _consensus(readings: pd.DataFrame) -> tuple["pd.Series[int]", list[str]]:
    """The label of each knee with a consensus or several readers, and those that lack the first."""
    by_knee: dict[str, list[Reading]] = {}
    for row in readings[readings["kind"] != "repeat"].to_dict("records"):
        reading = Reading("", "", "", int(row["grade"]), kind=row["kind"])
        by_knee.setdefault(row["knee"], []).append(reading)
    labels, undecided = {}, []
    for knee, given in by_knee.items():
        is_decided = any(reading.kind == "consensus" for reading in given)
        if is_decided or len(given) > 1:
            labels[knee] = reference_grade(given)
        if not is_decided and len({reading.grade for reading in given}) > 1:
            undecided.append(knee)
    return pd.Series(labels).astype(int), undecided


def _closeness(readers: list[Grades], model: Grades, people: NDArray[np.str_]) -> Closeness | None:
    """Each two readers meet the model on the knees that all three graded, and weigh as those.

    Where all read every knee, these are the plain means over readers and over pairs.
    """
    shared = [(a, b, (a >= 0) & (b >= 0) & (model >= 0)) for a, b in combinations(readers, 2)]
    shared = [
        (a, b, among)
        for a, b, among in shared
        if len(set(people[among])) >= MIN_PEOPLE and np.ptp(a[among]) and np.ptp(b[among])
    ]
    if not shared:
        return None
    used = np.any([among for *_, among in shared], axis=0)
    jackknife, counts = Jackknife(people[used]), [among.sum() for *_, among in shared]
    kappas = []
    for a, b, among in shared:
        twos = combinations([a[used], b[used], model[used]], 2)
        kappas.append([_kappa(x, y, jackknife, among[used]) for x, y in twos])
    values = np.average([[k.values[0] for k in three] for three in kappas], 0, counts)
    worth = sum(three[0].worth for three in kappas) * used.sum() / sum(counts)
    persons = len(set(people[used]))
    among_readers = Statistic(values[:1], persons, worth, lowest=-1)
    with_model = replace(among_readers, values=values[1:].mean(axis=0, keepdims=True))
    estimates = with_model.estimate(), among_readers.estimate(), with_model.minus(among_readers)
    return Closeness(*estimates, knees=int(used.sum()), people=persons)


def _kappa(
    a: Grades, b: Grades, jackknife: Jackknife, among: NDArray[np.bool_] | None = None
) -> Statistic:
    among = np.ones(len(a), bool) if among is None else among
    a, b = a[among], b[among]
    by_chance = len(a) * (a.var() + b.var() + (a.mean() - b.mean()) ** 2)
    values = metrics.kappa(a, b, jackknife.weights[:, among])
    return replace(jackknife.statistic(values, among, by_chance), lowest=-1)
