"""The registry, in words."""

import json
import re
from urllib.parse import unquote, urlparse

from mlflow.entities.model_registry import ModelVersion

from kneeml.errors import KneemlError
from kneeml.evaluation.metrics import titles
from kneeml.prediction.packages import settings_of
from kneeml.registry.gate_tags import checks_with, gate_outcomes, validation_auc
from kneeml.registry.history import PENDING, history
from kneeml.registry.lookup import SET_ASIDE, is_cross_validated
from kneeml.registry.store import Store, aliases
from kneeml.registry.versions import package_of
from kneeml.workspace.params.base import NAME_PATTERN

CHANGES_SHOWN = 5
FIGURES = ["auc", "accuracy", "f1", "kappa", "auc_kl0_kl2", "auc_kl2_or_worse"]
FIGURES += ["auc_positive", "sensitivity", "specificity"]


def overview(store: Store, briefly: bool = False) -> list[str]:
    """`briefly` leaves out the older versions and the history."""
    # A shared registry can hold other people's models, with names that a query cannot quote.
    every = store.search_registered_models(max_results=1000)
    if not (names := [model.name for model in every if re.fullmatch(NAME_PATTERN, model.name)]):
        raise KneemlError("No model is registered. Add data with `kneeml data`, then `dvc repro`.")
    return [line for name in names for line in ["", *_describe(store, name, briefly)]]


def _describe(store: Store, name: str, briefly: bool) -> list[str]:
    held = aliases(store, name) or {}
    lines = [f"{name}: no champion"]
    if "champion" in held:
        lines = _champion(store, store.get_model_version(name, held["champion"]))
        if briefly and "challenger" not in held:
            return lines
    lines += ["", f"  {'Version':<9}{'Alias':<12}{'Validation AUC (mean over classes)':<39}Gate"]
    for version in sorted(store.search_model_versions(f"name = '{name}'"), key=_number):
        alias = " ".join(alias for alias, number in held.items() if number == str(version.version))
        area = validation_auc(version.tags) or "not measured"
        if version.tags.get("phantom") == "true":
            area += ", on phantoms"
        lines.append(f"  {version.version!s:<9}{alias:<12}{area:<39}{_gate(version)}")
    if "challenger" in held:
        failed = checks_with("failed", store.get_model_version(name, held["challenger"]).tags)
        lines += ["", f"  Version {held['challenger']} stays challenger:"]
        lines += [f"    {key} {text}" for key, text in failed.items()]
    if changes := history(store, name):
        lines += ["", *(f"  {change}" for change in changes[-CHANGES_SHOWN:])]
        if changes[-1].version != held.get("champion"):
            lines.append("  The champion's alias was moved in MLflow, or a change never took hold.")
    if PENDING in store.get_registered_model(name).tags:
        lines.append(
            "  A change is under way, or was interrupted. The champion and the history are right, "
            "and the next promotion or rollback updates the other aliases."
        )
    return lines


def _number(version: ModelVersion) -> int:
    return int(version.version)


def _gate(version: ModelVersion) -> str:
    parts = ["passed" if gate_outcomes(version.tags) else "not run"]
    if failed := checks_with("failed", version.tags):
        parts = [f"failed {', '.join(failed)}"]
    if warned := checks_with("warning", version.tags):
        parts.append(f"warned of {', '.join(warned)}")
    if SET_ASIDE in version.tags:
        parts.append("set aside")
    return "; ".join(parts)


def _champion(store: Store, version: ModelVersion) -> list[str]:
    name, tags = version.name, version.tags
    data = ", trained and tested on PHANTOMS" if tags.get("phantom") == "true" else ""
    lines = [f"{name}: champion is version {version.version} ({tags.get('model_id')}){data}"]
    if "model_id" not in tags:  # Another program's, in a shared registry.
        return lines
    try:
        named = titles(settings_of(package_of(store, version)).target.classes)
    except (KneemlError, FileNotFoundError) as error:
        return [*lines, f"  {error}"]
    if area := validation_auc(tags):
        lines.append(f"  {named['auc']}, on validation data, to choose on: {area}")
    if "test.cases" in tags:
        held_out = "Cross-validation" if is_cross_validated(tags) else "Test split"
        lines.append(f"  {held_out}, {tags['test.cases']}, with 95% intervals:")
        shown = {named[key]: tags[f"test.{key}"] for key in FIGURES if f"test.{key}" in tags}
        width = max(map(len, shown), default=0) + 2
        lines += [f"    {title:<{width}}{figure}" for title, figure in shown.items()]
        if "ensemble_of" not in tags:
            lines.append(f"  Report: {_report(store, version)}")
    return [
        *lines,
        f"  Card:   kneeml models {name}",
        "  Serve:  MLFLOW_DISABLE_TELEMETRY=true mlflow models serve "
        f"-m models:/{name}@champion --env-manager local -p 5001",
    ]


def _report(store: Store, version: ModelVersion) -> str:
    """The workspace's report if it is this version's, else the copy kept with its run."""
    files = store.workspace.model(version.name)
    latest = json.loads(files.metrics.read_text()) if files.metrics.exists() else {}
    if latest.get("model_id") == version.tags["model_id"]:
        return str(files.report / "report.html")
    kept = f"{str(version.source).removesuffix('/model')}/report/report.html"
    return unquote(urlparse(kept).path) if kept.startswith("file:") else kept
