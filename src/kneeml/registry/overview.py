"""The champions, in words."""

import json
from urllib.parse import unquote, urlparse

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from kneeml.evaluation.metrics import TITLES
from kneeml.paths import ModelFiles
from kneeml.registry.store import aliases, open_store, store_exists


def overview() -> list[str]:
    client = open_store() if store_exists() else None
    names = [model.name for model in client.search_registered_models()] if client else []
    if not client or not names:
        return ["No model is registered. Add data with `kneeml data`, then run `dvc repro`."]
    return [line for name in names for line in ["", *_describe(client, name)]]


def _describe(client: MlflowClient, name: str) -> list[str]:
    held = aliases(client, name) or {}
    lines = [f"{name}: no champion"]
    if "champion" in held:
        version = client.get_model_version(name, held["champion"])
        tags = version.tags
        data = ", trained and tested on PHANTOMS" if tags.get("phantom") == "true" else ""
        lines = [f"{name}: champion is version {version.version} ({tags.get('model_id')}){data}"]
        if "test.cases" in tags:
            lines.append(f"  Test split, {tags['test.cases']}, with 95% intervals:")
            lines += [
                f"    {key:<12}{tags[f'test.{key}']}" for key in TITLES if f"test.{key}" in tags
            ]
            lines.append(f"  Report: {_report(version)}")
        lines.append(
            "  Serve:  MLFLOW_DISABLE_TELEMETRY=true mlflow models serve "
            f"-m models:/{name}@champion --env-manager local -p 5001"
        )
    if "challenger" in held:
        tags = client.get_model_version(name, held["challenger"]).tags
        lines.append(f"  Version {held['challenger']} stays challenger:")
        lines += [f"    {key} {text}" for key, text in tags.items() if text.startswith("failed")]
    return lines


def _report(version: ModelVersion) -> str:
    """The workspace's report if it is this version's, else the copy kept with its run."""
    files = ModelFiles(version.name)
    latest = json.loads(files.metrics.read_text()) if files.metrics.exists() else {}
    if latest.get("model_id") == version.tags["model_id"]:
        return str(files.report / "report.html")
    kept = f"{str(version.source).removesuffix('/model')}/report/report.html"
    return unquote(urlparse(kept).path) if kept.startswith("file:") else kept
