"""`kneeml compare`: two models on the same cases."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from kneeml.data.cohort import load_cohort, part
from kneeml.data.external import finish_matched
from kneeml.data.manifest import write_csv
from kneeml.errors import KneemlError
from kneeml.evaluation.intervals import with_limits
from kneeml.outputs import Kind, writing_folder
from kneeml.prediction.packages import settings_of
from kneeml.prediction.provenance import unknown_people, was_trained_on
from kneeml.prediction.scoring import two_knee_notes
from kneeml.registry.held_out_reads import note_test_reads
from kneeml.registry.lookup import find_package
from kneeml.registry.mlflow_internals import parse_model
from kneeml.reporting.external_set import own_test_splits, read_outside
from kneeml.reporting.results import Results, measure
from kneeml.workspace import Workspace
from kneeml.workspace.params.schema import AS_IT_IS, Selection

COMPARISON = Kind("compare", files=("differences.csv", "disagreements.csv"))


def compare(
    workspace: Workspace, names: list[str], path: Path | None, folder: Path, select: Selection
) -> list[str]:
    if not path and select != AS_IT_IS:
        raise KneemlError("These options say how cases are read. Give a PATH, or omit them.")
    packages = [find_package(workspace, name) for name in names]
    tasks = {settings_of(package).task for package in packages}
    first, second = (settings_of(package).target for package in packages)
    if len(tasks) > 1 or (first.name, first.classes) != (second.name, second.classes):
        raise KneemlError(
            f"{names[0]} calls {', '.join(first.classes)}, and {names[1]} calls "
            f"{', '.join(second.classes)}. Name two models with the same classes and label."
        )
    inputs = [path, *select.places()] if path else []
    with TemporaryDirectory() as scratch, writing_folder(folder, COMPARISON, inputs) as draft:
        if path:
            outside = read_outside(workspace, packages, path, Path(scratch), select)
            cases, notes = outside.cases, outside.reading() + outside.cautions
            origin = path.resolve().name
        else:
            cases, origin, notes = _validation_cases(workspace, names, packages)
        a, b = (measure(package, cases) for package in packages)
        for results in (a, b) if path else ():
            tested = own_test_splits(workspace, results.package, cases)
            note_test_reads(workspace, tested, [results.model_id])
        tables, verdict = _write_differences(draft / "differences.csv", a, b, origin)
        disagreements = _write_disagreements(draft / "disagreements.csv", a, b)
        if path:
            finish_matched(outside.source, draft)
    notes += two_knee_notes(a.answers, b.answers)
    if a.settings.phantom or b.settings.phantom:
        notes.append("A model here was trained on PHANTOMS.")
    files = f"See {' and '.join(str(folder / name) for name in COMPARISON.files)}."
    return [f"A is {names[0]}, and B is {names[1]}.", *notes, tables, disagreements, verdict, files]


def _validation_cases(
    workspace: Workspace, names: list[str], packages: list[Path]
) -> tuple[pd.DataFrame, str, list[str]]:
    models = workspace.params().models if workspace.params_file.exists() else {}
    # A name of params.yaml comes first, and then any model there with these classes.
    named = [models[n] for name in names if (n := parse_model(name)[0]) in models]
    target = settings_of(packages[0]).target
    for model in [*named, *models.values()]:
        if (model.label, model.classes) == (target.name, target.classes):
            break
    else:
        raise KneemlError(
            "No model of params.yaml has these classes. Give a PATH of labelled cases."
        )
    cases = part(load_cohort(workspace, model), "val")
    seen = was_trained_on(packages[0], cases) | was_trained_on(packages[1], cases)
    if cases.loc[~seen, "truth"].nunique() < 2:
        raise KneemlError("A model learnt from the validation cases. Give a PATH of others.")
    notes = [f"Left out, since a model learnt from them: {seen.sum()}"] if seen.any() else []
    notes += {line for package in packages for line in unknown_people(workspace, package)}
    return cases[~seen], f"the validation split of {' and '.join(model.datasets)}", notes


def _write_differences(path: Path, a: Results, b: Results, origin: str) -> tuple[str, str]:
    """Gives a table for each endpoint, and the verdict. Each sentence keeps to one endpoint."""
    first = a.main.predictions.subset(a.used.index.isin(b.used.index))
    second = b.main.predictions.subset(b.used.index.isin(a.used.index))
    if not first.has_two_classes:
        raise KneemlError(f"The models refused all cases of a class in {origin}. Add others.")
    lines = [f"On {a.counted(first)} of {origin} that both answered, with 95% intervals:"]
    rows, verdicts = [], []
    for endpoint in first.compare(second):
        for key, estimates in endpoint.items():
            numbers = with_limits(dict(zip(("a", "b", "difference"), estimates, strict=True)))
            rows.append({"figure": key, **numbers, "title": first.titles[key]})
        table = pd.DataFrame(endpoint, ["A", "B", "A - B"]).T.rename(first.titles)
        lines.append(table.map(str).to_string())
        ahead = {
            "A": [str(title) for title, lead in table["A - B"].items() if lead.low > 0],
            "B": [str(title) for title, lead in table["A - B"].items() if lead.high < 0],
        }
        verdicts += [f"{m} is clearly better in: {', '.join(at)}." for m, at in ahead.items() if at]
    phantom = a.settings.phantom or b.settings.phantom
    write_csv(pd.DataFrame(rows).assign(a_id=a.model_id, b_id=b.model_id, phantom=phantom), path)
    verdicts.append(
        "That holds for these two models; training again could give others."
        if verdicts
        else "No difference is clear, since each interval includes 0. More cases may show one."
    )
    return "\n".join(lines), "\n".join(verdicts)


def _write_disagreements(path: Path, a: Results, b: Results) -> str:
    tables = {"a": a.table(), "b": b.table()}
    calls = a.cases[["case"]].join(tables["a"][["person", "truth"]])
    for name, table in tables.items():
        calls[name] = table["prediction"].fillna("refused")
        calls[f"{name}_probability"] = table["probability"]
        calls[f"{name}_class_of_probability"] = table["class_of_probability"]
    write_csv(apart := calls[calls["a"] != calls["b"]], path)
    wins = [(apart[name] == apart["truth"]).sum() for name in tables]
    return (
        f"They call {len(apart)} cases differently: A gives the label's class on {wins[0]} and B "
        f"on {wins[1]}. Outside these figures, A refused {len(a.refused)} and B {len(b.refused)}."
    )
