"""A version's model card, in Markdown. MLflow shows it as the version's description."""

import re
from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined
from mlflow.entities.model_registry import ModelVersion

from kneeml.evaluation.metrics import titles
from kneeml.prediction.packages import settings_of
from kneeml.prediction.provenance import images_trained_on
from kneeml.registry.gate_tags import gate_outcomes, gate_results, validation_auc
from kneeml.registry.lookup import is_cross_validated
from kneeml.registry.store import Store
from kneeml.registry.versions import package_of
from kneeml.registry.wording import architecture, blind_spot, purpose
from kneeml.training.record import RunRecord

MAX_DESCRIPTION = 5000
FIGURES = ["kappa", "accuracy", "f1", "auc", "auc_kl0_kl2", "auc_kl2_or_worse", "auc_positive"]
FIGURES += ["sensitivity", "specificity"]
KEEP_CALIBRATION = ("nothing", "sensitivity", "specificity")
"""The ways of adapting that change no probability."""


def model_card(store: Store, version: ModelVersion) -> str:
    package = package_of(store, version)
    loader = PackageLoader("kneeml.registry", ".")
    environment = Environment(
        loader=loader, undefined=StrictUndefined, finalize=_plain, trim_blocks=True
    )
    settings, record = settings_of(package), RunRecord.load(package.with_name("run.json"))
    named = titles(settings.target.classes)
    tested = [key for key in FIGURES if f"test.{key}" in version.tags]
    return environment.get_template("card.md").render(
        version=version,
        settings=settings,
        record=record,
        purpose=purpose(settings),
        blind_spot=blind_spot(settings),
        architecture=record.section and architecture(record.checked_section(settings.task)),
        images=images_trained_on(package),
        is_cross_validated=is_cross_validated(version.tags | record.tags),
        keeps_calibration=record.params.get("adapt.way", "").startswith(KEEP_CALIBRATION),
        validation_auc=validation_auc(version.tags),
        outside=[text for key, text in sorted(version.tags.items()) if key.startswith("outside.")],
        titles=named,
        figures={named[key]: version.tags[f"test.{key}"] for key in tested},
        confidence_note=settings.confidence_note().replace("`", ""),
        checks=gate_results(version.tags),
        outcomes=gate_outcomes(version.tags),
    )


def refresh_card(store: Store, name: str, number: str) -> None:
    card = model_card(store, store.get_model_version(name, number))
    store.update_model_version(name, number, card[:MAX_DESCRIPTION])


def tag_test_figures(store: Store, name: str, number: str, figures: Mapping[str, object]) -> None:
    for key, figure in figures.items():
        store.set_model_version_tag(name, number, f"test.{key}", str(figure))
    refresh_card(store, name, number)


def tag_outside_results(store: Store, name: str, number: str, key: str, summary: str) -> None:
    """`key` stands for the set, so that a second measurement replaces the first."""
    store.set_model_version_tag(name, number, f"outside.{key}", summary)
    refresh_card(store, name, number)


def _plain(value: object) -> str:
    """Users' names of classes and sites stay text."""
    return re.sub(r"[\\`*\[\]<>|]", r"\\\g<0>", str(value))
