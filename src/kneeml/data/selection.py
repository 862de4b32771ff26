"""Taking only some of a data set's people."""

import hashlib
from dataclasses import replace

from kneeml.data.manifest import column_of, prefixed, used
from kneeml.data.readers.source import Source
from kneeml.data.reasons import leave_out
from kneeml.data.splits import draw_splits
from kneeml.runtime.errors import Notice
from kneeml.workspace.params.schema import Split


def limit_people(source: Source, limit: int | None, split: Split) -> Source:
    """Keep `limit` people: first one for each label in each split, then others at random."""
    if limit is None:
        return source
    cases = source.cases.assign(**{n: column_of(source.cases, n) for n in ("person", "split")})
    kept = used(cases).copy()
    # A case with no person stands for one, by its row: a table's paths change when it is copied.
    kept["person"] = kept["person"].where(kept["person"] != "", kept["case"].str.split(":").str[0])
    kept["split"] = draw_splits(kept, split)
    kept = kept.sort_values("person", key=lambda people: people.map(_draw), kind="stable")
    is_repeat = kept.duplicated(["split", *prefixed(kept, "label_")])
    people = kept["person"][is_repeat.sort_values(kind="stable").index].unique()[:limit]
    beyond = Notice("not_selected", "beyond the limit of people")
    leave_out(cases, kept.index[~kept["person"].isin(people)], beyond)
    return replace(source, cases=cases, sparse=True)


def _draw(person: str) -> str:
    return hashlib.sha256(f"limit:{person}".encode()).hexdigest()
