"""Score the test split, which no other stage reads, and write the report."""

import json

from kneeml.data.cohort import OUTSIDE, load_cohort, part
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.files import replacing, write_whole
from kneeml.prediction.packages import load_predictor
from kneeml.prediction.scoring import one_per_case, score
from kneeml.registry.card import tag_outside_results, tag_test_figures
from kneeml.registry.reads import note_test_reads
from kneeml.registry.runs import log_report
from kneeml.registry.store import open_store
from kneeml.reporting.pipeline_report import write_report
from kneeml.reporting.results import Results
from kneeml.training.record import RunRecord
from kneeml.workspace import Workspace


def report(workspace: Workspace, name: str) -> None:
    params, files = workspace.params(), workspace.model(name)
    model = params.models[name]
    cohort = load_cohort(workspace, model)
    predictor = load_predictor(files.package)

    def results_on(split: str) -> Results:
        if (cases := part(cohort, split))["truth"].nunique() < 2:
            why = f" that {model.start_from} was not trained on" if model.start_from else ""
            raise KneemlError(f"The {split} split lacks two classes of cases{why}. Add people.")
        return Results(cases, one_per_case(score(predictor, cases)), list(model.classes))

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
    figures = results.figures()
    if outside:
        figures |= {f"outside_{key}": value for key, value in outside.figures().items()}
    summary = {"model_id": results.model_id, "phantom": results.phantom, "split": "test"}
    summary |= {"people": None, **figures}
    # `dvc metrics diff` shows its files in any order, and this key sorts first in this one.
    summary["Validation AUC"] = json.loads(files.choose_on.read_text())["val_auc"]
    write_whole(files.metrics, json.dumps(summary, indent=2))

    log_report(store, RunRecord.load(files.run), results.model_id, files.report, figures)
    unit, sources = task_named(model.task).conventions.UNIT, " and ".join(model.datasets)
    cases = f"{results.counted(unit)} of {sources}, and {figures['refused']} refused"
    version = json.loads(files.decision.read_text())["version"]
    words = {"cases": cases, "counts": results.in_counts(unit)}
    if outside:
        tag_outside_results(
            store, name, version, "left out", outside.summary(unit, f"{model.leave_out}")
        )
    tag_test_figures(store, name, version, results.estimates | words)
    where, page = ", on phantoms" * results.phantom, files.report / "report.html"
    print(f"Test split{where}: {results.titles['auc']} {results.estimates['auc']}. See {page}")
