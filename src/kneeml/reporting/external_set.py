"""A labelled set that models are measured on, without what they have seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from kneeml.data.exclusions import NOT_BLIND, SEEN, leave_out, left_out_lines
from kneeml.data.external import read_external, unpacked
from kneeml.data.manifest import read_csv, used
from kneeml.data.readers.source import Source
from kneeml.errors import KneemlError
from kneeml.prediction.packages import settings_of
from kneeml.prediction.provenance import unknown_people, was_trained_on, was_validated_on
from kneeml.runtime.errors import Notice
from kneeml.workspace import Workspace
from kneeml.workspace.params.schema import Selection

TRAINED_ON = Notice(SEEN, "its image or person was in training")
VALIDATED_ON = Notice(SEEN, "its image or person was in validation")


@dataclass(frozen=True)
class Outside:
    manifest: pd.DataFrame
    source: Source
    cautions: list[str]
    overlap: int

    @property
    def cases(self) -> pd.DataFrame:
        return used(self.manifest)

    def reading(self) -> list[str]:
        return [*self.source.reading, *left_out_lines(self.manifest)]


def read_outside(
    workspace: Workspace, packages: Sequence[Path], path: Path, scratch: Path, select: Selection
) -> Outside:
    """An archive is unpacked into `scratch`."""
    settings, place = settings_of(packages[0]), unpacked(path, scratch)
    manifest, source, cautions = read_external(workspace, place, path, settings, select)
    cautions += {line for package in packages for line in unknown_people(workspace, package)}
    cases = used(manifest)
    for reason, has_seen in {VALIDATED_ON: was_validated_on, TRAINED_ON: was_trained_on}.items():
        for package in packages:
            leave_out(manifest, cases.index[has_seen(package, cases)], reason)
    if overlap := len(cases) - len(used(manifest)):
        cautions.insert(
            0,
            f"{overlap} cases overlap with the model's own data, and are left out. That is as "
            "it should be, unless they are other people with the same ids; then give --own-ids.",
        )
    classes, present = settings.target.class_names, set(used(manifest)["truth"])
    if len(present) < 2:
        raise KneemlError(_why_no_figures(manifest, path, classes))
    missing = [name for number, name in enumerate(classes) if number not in present]
    cautions += [f"No case is {name}, so that class is untested." for name in missing]
    return Outside(manifest, source, cautions, overlap)


def _why_no_figures(manifest: pd.DataFrame, shown: Path, classes: list[str]) -> str:
    """The causes for which fewer than two classes are left, from the commonest down."""
    labelled, left = manifest[manifest["truth"] >= 0], set(used(manifest)["truth"])
    # Cases of a class that is left would not have helped.
    codes = labelled["reason_code"].where(~labelled["truth"].isin(left))
    causes = {
        SEEN: (
            "overlap with the model's own data: it was trained or validated on their image or "
            "person, so they cannot test it. Give cases that it has not seen. If these are other "
            "people with the same ids, give --own-ids."
        ),
        NOT_BLIND.code: (
            "were graded with the model's answer in view, and figures rest on blind readings. "
            "Have them graded blind, as with `kneeml review`, and export those grades."
        ),
    }
    counts = {code: (labelled["reason_code"] == code).sum() for code in causes}
    sentences = [
        f"{count} of the {len(labelled)} labelled cases in {shown} {causes[code]}"
        for code, count in sorted(counts.items(), key=lambda item: -item[1])
        if (codes == code).any()
    ]
    if not sentences:
        absent = " or ".join(name for number, name in enumerate(classes) if number not in left)
        sentences = [f"{shown} has no usable case of {absent}. Figures need two classes: add some."]
    return "\n".join([*sentences, *left_out_lines(manifest)])


def own_test_splits(workspace: Workspace, package: Path, cases: pd.DataFrame) -> dict[str, int]:
    """For each data set that the model learnt from, how many of the cases are in its test split."""
    counts = {}
    for files in workspace.datasets():
        manifest, count = used(read_csv(files.manifest)), 0
        # A site that was left out is an outside test, though its rows have splits.
        for _, site in manifest.groupby(manifest.get("extra_site", manifest["reason"])):
            tested = cases["digest"].isin(site.loc[site["split"] == "test", "digest"])
            # Ids are left out, since two data sets can share them by chance.
            if tested.any() and was_trained_on(package, site.assign(person="")).any():
                count += int(tested.sum())
        if count:
            counts[files.folder.name] = count
    return counts
