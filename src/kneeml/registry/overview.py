"""The registry, in words."""

import json
import re
from collections.abc import Iterator
from urllib.parse import unquote, urlparse

from kneeml.errors import KneemlError
from kneeml.evaluation.metrics import titles
from kneeml.prediction.packages import settings_of
from kneeml.registry.card import figure_tags, tested_figures
from kneeml.registry.champion import peek_state
from kneeml.registry.lineage import ORIGINS
from kneeml.registry.lookup import SET_ASIDE
from kneeml.registry.store import Store
from kneeml.registry.versions import Version, versions_of
from kneeml.workspace.params.base import NAME_PATTERN

CHANGES_SHOWN = 5


def overview(store: Store, briefly: bool = False) -> list[str]:
    """`briefly` leaves out the older versions and the history."""
    # A shared registry can hold other people's models, with names that a query cannot quote.
    every = store.search_registered_models(max_results=1000)
    if not (names := [model.name for model in every if re.fullmatch(NAME_PATTERN, model.name)]):
        raise KneemlError("No model is registered. Add data with `kneeml data`, then `dvc repro`.")
    return [line for name in names for line in ["", *_describe(store, name, briefly)]]


def _describe(store: Store, name: str, briefly: bool) -> Iterator[str]:
    held, state = store.aliases(name), peek_state(store, name)
    if state.champion:
        yield from _champion(Version.get(store, name, state.champion))
        if briefly and "challenger" not in held:
            return
    else:
        yield f"{name}: no champion"
    yield from ["", f"  {'Version':<9}{'Alias':<12}{'Validation AUC (mean over classes)':<39}Gate"]
    for version in versions_of(store, name):
        alias = " ".join(alias for alias, number in held.items() if number == version.number)
        auc = version.gate.validation_auc or "not measured"
        auc += ", on phantoms" if version.tags.get("phantom") == "true" else ""
        yield f"  {version.number:<9}{alias:<12}{auc:<39}{_gate(version)}"
    if challenger := held.get("challenger"):
        yield from ["", f"  Version {challenger} stays challenger:"]
        failed = Version.get(store, name, challenger).gate.having("failed")
        yield from (f"    {check} {text}" for check, text in failed.items())
    if state.history:
        yield from ["", *(f"  {change}" for change in state.history[-CHANGES_SHOWN:])]
        if state.history[-1].version != state.champion:
            yield "  The champion's alias was moved in MLflow, or a change never took hold."
    if state.pending:
        yield (
            "  A change is under way, or was interrupted. The champion and the history are right, "
            "and the next promotion or rollback updates the other aliases."
        )


def _gate(version: Version) -> str:
    failed, warned = (", ".join(version.gate.having(outcome)) for outcome in ("failed", "warning"))
    outcome = f"failed {failed}" if failed else "passed" if version.gate.outcomes else "not run"
    outcome += f"; warned of {warned}" if warned else ""
    return f"{outcome}; set aside" if SET_ASIDE in version.tags else outcome


def _champion(version: Version) -> Iterator[str]:
    name, tags = version.name, version.tags
    data = ", trained and tested on PHANTOMS" if tags.get("phantom") == "true" else ""
    yield f"{name}: champion is version {version.number} ({tags.get('model_id')}){data}"
    if "model_id" not in tags:  # Another program's, in a shared registry.
        return
    try:
        named = titles(settings_of(version.package()).target.classes)
    except (KneemlError, FileNotFoundError) as error:
        yield f"  {error}"
        return
    if against := version.gate.checks.get("parent"):
        yield f"  Against its parent, {against}"
    elif auc := version.gate.validation_auc:
        title, figure = version.gate.chosen_by or (named["auc"], auc)
        yield f"  {title[0].upper()}{title[1:]}, on validation data, to choose on: {figure}"
    if cases := figure_tags(version).get("cases"):
        held_out = "Cross-validation" if ORIGINS & tags.keys() else "Test split"
        yield f"  {held_out}, {cases}, with 95% intervals:"
        figures = tested_figures(version, named)
        width = max(map(len, figures), default=0) + 2
        yield from (f"    {title:<{width}}{figure}" for title, figure in figures.items())
        if "ensemble_of" not in tags:
            yield f"  Report: {_report(version)}"
    yield f"  Card:   kneeml models {name}"
    serve = f"mlflow models serve -m models:/{name}@champion --env-manager local -p 5001"
    yield f"  Serve:  MLFLOW_DISABLE_TELEMETRY=true {serve}"


def _report(version: Version) -> str:
    """The workspace's report if it is this version's, else the copy kept with its run."""
    files = version.store.workspace.model(version.name)
    latest = json.loads(files.metrics.read_text()) if files.metrics.exists() else {}
    if latest.get("model_id") == version.tags["model_id"]:
        return str(files.report / "report.html")
    kept = f"{version.source.removesuffix('/model')}/report/report.html"
    return unquote(urlparse(kept).path) if kept.startswith("file:") else kept
