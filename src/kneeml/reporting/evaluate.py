"""`kneeml evaluate`: a model as it is, on a labelled set from elsewhere."""

import hashlib
import json
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from kneeml.data.cohort import folds
from kneeml.data.exclusions import left_out
from kneeml.data.external import finish_matched
from kneeml.data.manifest import write_csv
from kneeml.evaluation.operating_points import refit_threshold
from kneeml.evaluation.steadiness import Steadiness
from kneeml.outputs import Kind, writing_folder
from kneeml.prediction.packages import load_predictor
from kneeml.prediction.scoring import two_knee_notes
from kneeml.prediction.steadiness import measure_steadiness
from kneeml.registry.held_out_reads import note_test_reads
from kneeml.registry.lookup import is_registered
from kneeml.reporting import methods
from kneeml.reporting.external_set import Outside, own_test_splits, read_outside
from kneeml.reporting.page import write_page
from kneeml.reporting.results import Results, measure
from kneeml.workspace import Workspace
from kneeml.workspace.params.schema import AS_IT_IS, Gate, Selection

PRINTED = ("auc", "accuracy", "f1", "kappa", "linear_kappa", "bias", "sensitivity", "specificity")
"""How the keys of the figures on the screen begin."""
FEWEST, MOST, SAMPLE_SHARE = 40, 500, 1 / 8
"""Of the cases that steadiness is measured on. Each is answered up to eight times more."""
EVALUATION = Kind(
    "evaluate",
    files=("metrics.json", "report.html", "predictions.csv", "manifest.csv"),
    opening=rb'\{\s*"model_id".*"overlap"',
    needs_own_folder=True,
)


def evaluate(
    workspace: Workspace,
    name: str,
    package: Path,
    path: Path,
    folder: Path,
    select: Selection = AS_IT_IS,
) -> list[str]:
    origin, inputs = path.resolve().name, [path, *select.places()]
    with TemporaryDirectory() as scratch, writing_folder(folder, EVALUATION, inputs) as draft:
        outside = read_outside(workspace, [package], path, Path(scratch), select)
        results = measure(package, outside.cases)
        tested = own_test_splits(workspace, package, outside.cases)
        cautions = outside.cautions + [
            f"{count} cases are in the test split of {dataset}, which the model learnt from. So "
            "this is no outside test."
            for dataset, count in tested.items()
        ]
        cautions += two_knee_notes(results.answers)
        refit = refit_threshold(results.main.predictions, folds(results.used, 5).to_numpy())
        count = min(max(round(SAMPLE_SHARE * len(results.used)), FEWEST), MOST)
        steadiness = measure_steadiness(load_predictor(package), results.used, count)
        write_page(
            draft,
            "evaluate.html",
            results,
            {"This set": results},
            (workspace.params().gate if workspace.params_file.exists() else Gate()).subgroups,
            more_plots={},
            methods=_methods(
                name, results, outside, sum(tested.values()), bool(refit), len(steadiness)
            ),
            name=name,
            left_out=left_out(outside.manifest),
            heading="Results on its own test split" if tested else "Results on this set",
            origin=origin,
            cautions=cautions,
            refit=refit,
            steadiness=steadiness,
            is_outside=not tested,
            layout=outside.source.layout,
        )
        write_csv(results.table(), draft / "predictions.csv")
        manifest = outside.manifest.assign(person=outside.manifest["person_id"])
        write_csv(manifest[["case", "person", "reason"]], draft / "manifest.csv")
        metrics = {
            "model_id": results.model_id,
            "phantom": results.settings.phantom,
            "overlap": outside.overlap,
            "refitted_threshold": refit and refit.threshold,
            "people": None,
            **results.metrics(),
            **steadiness.metrics(),
            "cautions": cautions,
        }
        (draft / "metrics.json").write_text(json.dumps(metrics, indent=2), "utf-8")
        finish_matched(outside.source, draft)
        if tested:
            note_test_reads(workspace, tested, [results.model_id])
        elif is_registered(workspace, name) and not find_spec("mlflow"):
            cautions.append("Only the full install can put these figures on the model's card.")
        elif is_registered(workspace, name):
            _add_to_card(workspace, name, results, origin)
    return [
        *outside.reading(),
        *results.in_brief(),
        f"{results.counted()} scored and {len(results.refused)} refused, with 95% intervals:",
        _figures_as_text(results),
        *_steadiness_as_text(steadiness, results),
        *(["The model was trained on PHANTOMS."] if results.settings.phantom else []),
        *results.common_warnings(),
        *cautions,
        f"See {folder / 'report.html'}",
    ]


def _methods(
    name: str, results: Results, outside: Outside, in_test_split: int, has_refit: bool, changed: int
) -> dict[str, str]:
    settings, parts, excluded = results.settings, {"": results}, left_out(outside.manifest)
    design = (
        "We tested a finished model. Nothing in it was trained, calibrated or chosen on these "
        "cases, and it was given neither their labels nor clinical information. Cases whose image "
        "or patient it was known to have been trained or validated on were left out; there were "
        f"{outside.overlap}. "
    )
    if in_test_split:
        design += (
            f"{in_test_split} were in the test split of its own data: this is an internal test."
        )
    else:
        design += "[Say whether the site and patients are apart from those of its training data.]"
    further = (
        f" To measure steadiness, {changed} of the cases, drawn at random, were scored again after "
        "changes to the image that leave the knee the same."
    )
    if has_refit:
        further += (
            " As a secondary analysis, the threshold that maximised Youden's index was judged by "
            "five-fold cross-validation."
        )
    return {
        "Design": design,
        "Patients": methods.patients(parts, excluded, results.unit),
        "Reference standard": methods.reference_standard(settings.target, parts, excluded),
        "Preprocessing": methods.preprocessing(settings),
        **methods.finished_model(name, results.package),
        "Answers": methods.answers(settings),
        "Statistics": methods.statistics(results, settings.target.class_names) + further,
        "Software": methods.software(settings),
    }


def _add_to_card(workspace: Workspace, name: str, results: Results, origin: str) -> None:
    from kneeml.registry.card import tag_outside_results  # MLflow takes seconds to load.
    from kneeml.registry.versions import find_version

    version = find_version(workspace, name)
    key = hashlib.sha256("".join(sorted(results.cases["digest"])).encode()).hexdigest()[:12]
    if version.tags.get("model_id") == results.model_id:
        tag_outside_results(version, key, results.summary(origin))


def _figures_as_text(results: Results) -> str:
    """A paragraph for each endpoint of each target."""
    groups = []
    for figures in results.targets:
        name = f"{figures.target.name}: " if results.targets[1:] else ""
        titles = figures.predictions.titles
        for group in figures.by_endpoint().values():
            groups.append({name + titles[k]: v for k, v in group.items() if k.startswith(PRINTED)})
    width = max(len(title) for group in groups for title in group) + 2
    paragraphs = ([f"  {title:<{width}}{v}" for title, v in group.items()] for group in groups)
    return "\n\n".join(map("\n".join, paragraphs))


def _steadiness_as_text(steadiness: Steadiness, results: Results) -> list[str]:
    sample = f"{len(steadiness)} of the {len(results.used)} cases"
    lines = ["", f"The share of calls that change when the image does, on {sample}:"]
    width = max(map(len, steadiness.titles.values())) + 2
    for key, share in steadiness.shares.items():
        refusals = f", with {count} refused" if (count := steadiness.refused[key].sum()) else ""
        lines.append(f"  {steadiness.titles[key]:<{width}}{share}{refusals}")
    if steadiness.left_out:
        lines.append(f"  {steadiness.left_out} more were left out: their plain copy was refused.")
    return lines
