"""Score the test split, which no other stage reads, and write the report."""

import json

from kneeml.data.cohort import OUTSIDE, load_cohort, part
from kneeml.errors import KneemlError
from kneeml.files import replacing, write_whole
from kneeml.registry.card import tag_figures, tag_outside_results
from kneeml.registry.held_out_reads import note_test_reads
from kneeml.registry.runs import log_report
from kneeml.registry.store import open_store
from kneeml.registry.versions import Version
from kneeml.reporting.pipeline_report import write_report
from kneeml.reporting.results import Results, measure
from kneeml.training.record import RunRecord
from kneeml.workspace import Workspace


def report(workspace: Workspace, name: str) -> None:
    params, files = workspace.params(), workspace.model(name)
    model = params.models[name]
    cohort = load_cohort(workspace, model)

    def results_on(split: str) -> Results:
        if (cases := part(cohort, split))["truth"].nunique() < 2:
            parents = " or ".join(params.parents(model))
            why = parents and f" that {parents} was not trained on"
            raise KneemlError(f"The {split} split lacks two classes of cases{why}. Add people.")
        return measure(files.package, cases)

    results, outside = results_on("test"), results_on(OUTSIDE) if model.leave_out else None
    store = open_store(workspace)
    versions = store.search_model_versions(f"name = '{name}'")
    # Versions from before this count was kept are known by their test figures.
    same = f" of {' and '.join(model.datasets)},"
    scored = [v.tags["model_id"] for v in versions if same in v.tags.get("test.cases", "")]
    reads = note_test_reads(workspace, model.datasets, [*scored, results.model_id])
    with replacing(files.report) as draft:
        draft.mkdir()
        write_report(draft, workspace, params, name, results, cohort, outside, reads)
    figures = results.metrics()
    if outside:
        figures |= {f"outside_{key}": value for key, value in outside.metrics().items()}
    summary = {"model_id": results.model_id, "phantom": results.settings.phantom, "split": "test"}
    summary |= {"people": None, **figures}
    # `dvc metrics diff` shows its files in any order, and this key sorts first in this one.
    summary["Validation AUC"] = json.loads(files.choose_on.read_text())["val_auc"]
    write_whole(files.metrics, json.dumps(summary, indent=2))

    log_report(store, RunRecord.load(files.run), results.model_id, files.report, figures)
    sources, main = " and ".join(model.datasets), results.main
    cases = f"{results.counted()} of {sources}, and {len(results.refused)} refused"
    version = Version.get(store, name, json.loads(files.decision.read_text())["version"])
    words = {"cases": cases, "counts": main.in_counts(results.unit)}
    words |= {f"also.{target}": line for target, line in results.further_summaries().items()}
    if outside:
        tag_outside_results(version, "left out", outside.summary(f"{model.leave_out}"))
    tag_figures(version, main.headline | words)
    where, page = ", on phantoms" * results.settings.phantom, files.report / "report.html"
    auc = f"{main.predictions.titles['auc']} {main.headline['auc']}"
    print(f"Test split{where}: {auc}. See {page}")
