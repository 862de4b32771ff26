"""Score the test split, which no other stage reads, and write the report."""

import json
import sys

from kneeml.data.cohort import load_cohort, part
from kneeml.errors import without_traceback
from kneeml.manifest import About, write_csv
from kneeml.params.load import load_params
from kneeml.paths import DatasetFiles, ModelFiles
from kneeml.registry.contents import KNEE
from kneeml.registry.record import RunRecord
from kneeml.registry.runs import find_run, log_scores
from kneeml.registry.scoring import one_per_case, score
from kneeml.registry.store import open_store
from kneeml.reporting.insight import look_into, restore
from kneeml.reporting.page import write_page
from kneeml.reporting.results import Results
from kneeml.serving.settings import Settings
from kneeml.tasks import task_module


def report(name: str) -> None:
    model, files = load_params().models[name], ModelFiles(name)
    cohort, record = load_cohort(model), RunRecord.load(files.run)
    decision = json.loads(files.decision.read_text())
    test = part(cohort, "test")
    results = Results(test, one_per_case(score(files.package, test)), list(model.classes))
    about = About.load(DatasetFiles(model.dataset).about)

    files.report.mkdir(exist_ok=True)
    write_csv(results.predictions(), files.report / "predictions.csv")
    objective = restore(files.folder, Settings.load(files.package / KNEE))
    insight = look_into(objective, model.task, results, DatasetFiles(model.dataset).arrays)
    search = json.loads(files.search.read_text())
    write_page(files.report, model, results, cohort, about, record, decision, search, insight)
    figures = results.figures()
    summary = {"model_id": results.model_id, "phantom": about.phantom, "split": "test", **figures}
    files.metrics.write_text(json.dumps(summary, indent=2))

    client = open_store()
    run_id = find_run(client, record)
    client.log_artifact(run_id, files.report / "report.html", f"{results.model_id}/report")
    for plot in files.report.glob("*.svg"):
        client.log_artifact(run_id, plot, f"{results.model_id}/report")
    log_scores(client, run_id, 0, {f"test_{key}": value for key, value in figures.items()})
    unit = task_module(model.task, "data.conventions").UNIT
    cases = f"{figures['cases']} {unit} of {model.dataset}, and {figures['refused']} refused"
    for key, text in (results.estimates | {"cases": cases}).items():
        client.set_model_version_tag(name, decision["version"], f"test.{key}", str(text))
    phantoms = " on phantoms" * about.phantom
    print(f"Test AUC{phantoms} {results.estimates['auc']}. See {files.report / 'report.html'}")


if __name__ == "__main__":
    with without_traceback():
        report(sys.argv[1])
