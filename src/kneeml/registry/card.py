"""A version's model card, in Markdown. MLflow shows it as the version's description."""

import re
from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

from kneeml.evaluation.metrics import titles
from kneeml.prediction.packages import settings_of
from kneeml.prediction.provenance import images_trained_on
from kneeml.registry.lineage import ORIGINS, figure_prefix
from kneeml.registry.versions import Version
from kneeml.registry.wording import architecture, blind_spot, purpose
from kneeml.training.record import RunRecord

MAX_DESCRIPTION = 5000
FIGURES = ["auc", "accuracy", "f1", "kappa", "auc_kl0_kl2", "auc_kl2_or_worse"]
FIGURES += ["auc_positive", "sensitivity", "specificity"]
KEEP_CALIBRATION = ("nothing", "sensitivity", "specificity")
"""The ways of adapting that change no probability."""


def model_card(version: Version) -> str:
    package, loader = version.package(), PackageLoader("kneeml.registry", ".")
    environment = Environment(
        loader=loader, undefined=StrictUndefined, finalize=_plain, trim_blocks=True
    )
    settings, record = settings_of(package), RunRecord.load(package.with_name("run.json"))
    section = record.checked_section(settings.task) if record.section else None
    return environment.get_template("card.md").render(
        version=version,
        settings=settings,
        record=record,
        purpose=purpose(settings),
        blind_spot=blind_spot(settings),
        architecture=section and architecture(section, record.tags),
        images=images_trained_on(package),
        is_cross_validated=bool(ORIGINS & record.tags.keys()),
        keeps_calibration=record.params.get("adapt.way", "").startswith(KEEP_CALIBRATION),
        outside=[text for key, text in sorted(version.tags.items()) if key.startswith("outside.")],
        titles=(named := titles(settings.target.classes)),
        figures=tested_figures(version, named),
        tested=figure_tags(version),
    )


def tested_figures(version: Version, titled: Mapping[str, str]) -> dict[str, str]:
    tagged = figure_tags(version)
    return {titled[key]: tagged[key] for key in FIGURES if key in tagged}


def figure_tags(version: Version) -> dict[str, str]:
    """Without their prefix. Release 2 gave cross-validated figures that of a test too."""
    parts = ((*key.partition("."), text) for key, text in version.tags.items())
    return {key: text for prefix, _, key, text in parts if prefix in ("test", "cv")}


def refresh_card(version: Version) -> None:
    card = model_card(Version.get(version.store, version.name, version.number))
    version.store.update_model_version(version.name, version.number, card[:MAX_DESCRIPTION])


def tag_figures(version: Version, figures: Mapping[str, object]) -> None:
    prefix = figure_prefix(version.tags)
    version.tag({f"{prefix}.{key}": figure for key, figure in figures.items()})
    refresh_card(version)


def tag_outside_results(version: Version, key: str, summary: str) -> None:
    """`key` stands for the set, so that a second measurement replaces the first."""
    version.tag({f"outside.{key}": summary})
    refresh_card(version)


def _plain(value: object) -> str:
    """Users' names of classes and sites stay text."""
    return re.sub(r"[\\`*\[\]<>|]", r"\\\g<0>", str(value))
