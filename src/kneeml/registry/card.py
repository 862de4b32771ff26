"""A version's model card, in Markdown. MLflow shows it as the version's description."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from kneeml.evaluation.metrics import TITLES
from kneeml.registry.lookup import gate_results
from kneeml.registry.record import RunRecord
from kneeml.registry.versions import package_of
from kneeml.serving.identity import KNEE
from kneeml.serving.settings import Settings

MAX_DESCRIPTION = 5000


def model_card(client: MlflowClient, version: ModelVersion) -> str:
    package = package_of(client, version)
    loader = PackageLoader("kneeml.registry", ".")
    environment = Environment(
        loader=loader, undefined=StrictUndefined, finalize=_plain, trim_blocks=True
    )
    return environment.get_template("card.md").render(
        version=version,
        settings=Settings.load(package / KNEE),
        record=RunRecord.load(package.with_name("run.json")),
        titles=TITLES,
        checks=gate_results(version.tags),
    )


def refresh_card(client: MlflowClient, name: str, number: str) -> None:
    card = model_card(client, client.get_model_version(name, number))
    client.update_model_version(name, number, card[:MAX_DESCRIPTION])


def _plain(value: object) -> str:
    """Users' names of classes and sites stay text."""
    return re.sub(r"[\\`*\[\]<>|]", r"\\\g<0>", str(value))
