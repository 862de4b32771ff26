"""What a manifest must satisfy, run with Great Expectations and shown in its Data Docs."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.expectation import Expectation

from kneeml.data.exclusions import UNREADABLE
from kneeml.data.manifest import SPLITS, column_of, used
from kneeml.workspace.params.schema import Model

ROWS_NAMED = 20
_REMOTE = re.compile(r"<script.*?</script>|<(?:link|img)\b[^>]*>|@import url\([^)]*\);?", re.DOTALL)
_OFFLINE = """<head>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.5 system-ui; max-width: 70em; margin: 2em auto; padding: 0 1em }
td, span { overflow-wrap: anywhere }
td, th { padding: .2em .8em; text-align: left; border-bottom: 1px solid #ddd }
.modal, .btn, button, nav, footer, #navigation, .ge-actions-card, .sticky { display: none }
.alert-secondary { margin-top: 1.2em; font-weight: bold }
.badge { background: #eee; padding: 0 .3em }
.text-success::before { content: "passed "; color: green }
.text-danger::before { content: "FAILED "; color: crimson }
</style>"""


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


def run_checks(
    name: str, table: pd.DataFrame, checks: list[Check], manifest: pd.DataFrame, docs: Path
) -> list[str]:
    """The faults, each with the manifest's rows that it concerns."""
    shutil.rmtree(docs, ignore_errors=True)
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    backend = {"class_name": "TupleFilesystemStoreBackend", "base_directory": str(docs.absolute())}
    context.add_data_docs_site(
        "site",
        {
            "class_name": "SiteBuilder",
            "store_backend": backend,
            "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
        },
    )
    for number, check in enumerate(checks):
        check.expectation.meta = {"check": number}
    suite = context.suites.add(gx.ExpectationSuite(name, [check.expectation for check in checks]))
    asset = context.data_sources.add_pandas("manifest").add_dataframe_asset(name)
    batch = asset.add_batch_definition_whole_dataframe("all")
    validation = gx.ValidationDefinition(name=name, data=batch, suite=suite)
    outcome = context.validation_definitions.add(validation).run(
        batch_parameters={"dataframe": table}, result_format="COMPLETE"
    )
    context.build_data_docs(["site"])
    _keep_offline(docs)

    failed = {
        result.expectation_config.meta["check"]: result.result.get("unexpected_index_list", [])
        for result in outcome.results
        if not result.success and result.expectation_config
    }
    return [checks[i].fault + _name_rows(manifest.loc[failed[i]]) for i in sorted(failed)]


def _keep_offline(docs: Path) -> None:
    """Data Docs would fetch scripts, styles and a logo from public hosts when opened."""
    for page in docs.rglob("*.html"):
        html = _REMOTE.sub("", page.read_text(encoding="utf-8"))
        page.write_text(html.replace("<head>", _OFFLINE, 1), encoding="utf-8")
    # Those scripts also fill the index, and it would list only this one page.
    (results,) = docs.glob("validations/**/*.html")
    shutil.copy(results, docs / "index.html")


def _name_rows(rows: pd.DataFrame) -> str:
    lines = [
        f"\n    {row['case']} ({row['reason'] or row['split']})"
        for row in rows.sort_values(["person", "case"]).head(ROWS_NAMED).to_dict("records")
    ]
    more = f"\n    and {len(rows) - ROWS_NAMED} more" if len(rows) > ROWS_NAMED else ""
    return "".join(lines) + more
