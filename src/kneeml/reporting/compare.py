"""`kneeml compare`: two models on the same cases."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from kneeml.data.cohort import load_cohort, part
from kneeml.data.external import unpacked
from kneeml.data.manifest import write_csv
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.evaluation.intervals import Estimate
from kneeml.outputs import Kind, writing_folder
from kneeml.prediction.packages import load_predictor, settings_of
from kneeml.prediction.provenance import unknown_people, was_trained_on
from kneeml.prediction.scoring import one_per_case, score, two_knee_notes
from kneeml.registry.lookup import find_package
from kneeml.registry.mlflow_internals import parse_model
from kneeml.registry.reads import note_test_reads
from kneeml.reporting.outside import own_test_splits, read_outside
from kneeml.reporting.results import Results, class_of_probability
from kneeml.runtime.settings import Settings
from kneeml.workspace import Workspace
from kneeml.workspace.params.schema import AS_IT_IS, Selection

COMPARISON = Kind("compare", files=("differences.csv", "disagreements.csv"))


def compare(
    workspace: Workspace, names: list[str], path: Path | None, folder: Path, select: Selection
) -> list[str]:
    if not path and select != AS_IT_IS:
        raise KneemlError("These options say how cases are read. Give a PATH, or omit them.")
    packages = [find_package(workspace, name) for name in names]
    first, second = map(settings_of, packages)
    if (first.task, first.target.name, first.target.classes) != (
        second.task,
        second.target.name,
        second.target.classes,
    ):
        raise KneemlError(
            f"{names[0]} calls {', '.join(first.target.classes)}, and {names[1]} calls "
            f"{', '.join(second.target.classes)}. Name two models with the same classes and label."
        )
    with (
        TemporaryDirectory() as scratch,
        writing_folder(folder, COMPARISON, [path] if path else []) as draft,
    ):
        if path:
            outside = read_outside(workspace, packages, unpacked(path, Path(scratch)), path, select)
            cases, notes = outside.cases, outside.reading() + outside.cautions
            origin = path.resolve().name
        else:
            cases, origin, notes = _validation_cases(workspace, names, packages, first)
        answers = [one_per_case(score(load_predictor(p), cases)) for p in packages]
        notes += two_knee_notes(*answers)
        for package, given in zip(packages, answers, strict=True):
            tested = own_test_splits(workspace, package, cases) if path else {}
            note_test_reads(workspace, tested, given["model_id"][:1])
        lines = _write(draft, cases, answers, first, origin)
    if first.phantom or second.phantom:
        notes.append("A model here was trained on PHANTOMS.")
    files = f"See {' and '.join(str(folder / name) for name in COMPARISON.files)}."
    return [f"A is {names[0]}, and B is {names[1]}.", *notes, *lines, files]


def _validation_cases(
    workspace: Workspace, names: list[str], packages: list[Path], settings: Settings
) -> tuple[pd.DataFrame, str, list[str]]:
    models = workspace.params().models if workspace.params_file.exists() else {}
    # A name of params.yaml comes first, and then any model there with these classes.
    named = [models[n] for name in names if (n := parse_model(name)[0]) in models]
    fitting = [
        m
        for m in [*named, *models.values()]
        if (m.label, m.classes) == (settings.target.name, settings.target.classes)
    ]
    if not fitting:
        raise KneemlError(
            "No model of params.yaml has these classes. Give a PATH of labelled cases."
        )
    cases = part(load_cohort(workspace, fitting[0]), "val")
    seen = was_trained_on(packages[0], cases) | was_trained_on(packages[1], cases)
    if cases.loc[~seen, "truth"].nunique() < 2:
        raise KneemlError("A model learnt from the validation cases. Give a PATH of others.")
    notes = [f"Left out, since a model learnt from them: {seen.sum()}"] if seen.any() else []
    notes += {line for package in packages for line in unknown_people(workspace, package)}
    return cases[~seen], f"the validation split of {' and '.join(fitting[0].datasets)}", notes


def _write(
    folder: Path, cases: pd.DataFrame, answers: list[pd.DataFrame], settings: Settings, origin: str
) -> list[str]:
    classes, answered = settings.target.class_names, [given["status"] == "ok" for given in answers]
    both = answered[0] & answered[1]
    if cases.loc[both, "truth"].nunique() < 2:
        fault = f"The models refused all cases of a class in {origin}. Add others."
        raise KneemlError("\n".join([fault, *two_knee_notes(*answers)]))
    pair = [Results(cases[both], given[both], classes) for given in answers]
    titles = pair[0].titles
    endpoints = pair[0].predictions.compare(pair[1].predictions)
    table = [
        {"figure": key, **a.named("a"), **b.named("b"), **lead.named("difference")}
        | {"title": titles[key]}
        for rows in endpoints
        for key, (a, b, lead) in rows.items()
    ]
    ids = {"a_id": pair[0].model_id, "b_id": pair[1].model_id}
    phantom = pair[0].phantom or pair[1].phantom
    write_csv(pd.DataFrame(table).assign(**ids, phantom=phantom), folder / "differences.csv")

    truth = [classes[number] for number in cases["truth"]]
    calls = cases[["case"]].assign(person=cases["person_id"], truth=truth)
    for name, given, is_answered in zip("ab", answers, answered, strict=True):
        calls[name] = given["prediction"].where(is_answered, "refused")
        calls[f"{name}_probability"] = given["probability"].where(is_answered)
        calls[f"{name}_class_of_probability"] = class_of_probability(given, classes)
    apart = calls[calls["a"] != calls["b"]]
    write_csv(apart, folder / "disagreements.csv")

    counted = pair[0].counted(task_named(settings.task).conventions.UNIT)
    wins = [(apart[name] == apart["truth"]).sum() for name in "ab"]
    width = max(len(titles[key]) for rows in endpoints for key in rows) + 2
    lines = [f"On {counted} of {origin} that both answered, with 95% intervals:"]
    for rows in endpoints:
        lines += [
            f"  {'':<{width}}{'A':<25}{'B':<25}A - B",
            *(f"  {titles[k]:<{width}}{a!s:<25}{b!s:<25}{d}" for k, (a, b, d) in rows.items()),
        ]
    return [
        *lines,
        f"They call {len(apart)} cases differently: A gives the label's class on {wins[0]} and B "
        f"on {wins[1]}. Outside these figures, A refused {(~answered[0]).sum()} and B "
        f"{(~answered[1]).sum()}.",
        *_verdict([{titles[key]: row[2] for key, row in rows.items()} for rows in endpoints]),
    ]


def _verdict(endpoints: list[dict[str, Estimate]]) -> list[str]:
    """A sentence keeps to one endpoint."""
    sentences = []
    for leads in endpoints:
        ahead = {
            "A": [title for title, lead in leads.items() if lead.low > 0],
            "B": [title for title, lead in leads.items() if lead.high < 0],
        }
        sentences += [
            f"{m} is clearly better in: {', '.join(at)}." for m, at in ahead.items() if at
        ]
    if not sentences:
        return ["No difference is clear, since each interval includes 0. More cases may show one."]
    return [*sentences, "That holds for these two models; training again could give others."]
