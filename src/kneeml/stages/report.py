"""Score the test split, which no other stage reads, and write the report."""

import json
import sys

from kneeml.data.cohort import load_cohort, part
from kneeml.exits import without_traceback
from kneeml.files import replacing, write_whole
from kneeml.params.load import load_params
from kneeml.paths import ModelFiles
from kneeml.registry.card import refresh_card
from kneeml.registry.record import RunRecord
from kneeml.registry.runs import find_run, log_scores
from kneeml.registry.scoring import load_predictor, one_per_case, score
from kneeml.registry.store import open_store
from kneeml.reporting.own_split import write_report
from kneeml.reporting.results import Results
from kneeml.tasks import task_module


def report(name: str) -> None:
    params = load_params()
    model, files = params.models[name], ModelFiles(name)
    cohort, record = load_cohort(model), RunRecord.load(files.run)
    decision = json.loads(files.decision.read_text())
    test = part(cohort, "test")
    answers = one_per_case(score(load_predictor(files.package), test))
    results = Results(test, answers, list(model.classes))
    with replacing(files.report) as draft:
        draft.mkdir()
        write_report(draft, name, params, results, cohort)
    figures = results.figures()
    summary = {"model_id": results.model_id, "phantom": results.phantom, "split": "test", **figures}
    write_whole(files.metrics, json.dumps(summary, indent=2))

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
    refresh_card(client, name, decision["version"])
    phantoms = " on phantoms" * results.phantom
    print(f"Test AUC{phantoms} {results.estimates['auc']}. See {files.report / 'report.html'}")


if __name__ == "__main__":
    with without_traceback():
        report(sys.argv[1])
