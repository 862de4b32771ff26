"""How far a model has been shown to hold, in a few sentences for the top of a page of grades."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from kneeml.evaluation.drift import MIN_CASES
from kneeml.evaluation.intervals import Estimate
from kneeml.evaluation.metrics import in_sentence, titles
from kneeml.prediction.drift import unlike_in
from kneeml.prediction.packages import STARTER, settings_of
from kneeml.prediction.reference import REFERENCE_FILE, Reference
from kneeml.runtime.bundle import BUNDLE

PHANTOMS = (
    "This model was trained on phantoms, which are drawn images. It says nothing about real knees."
)
OF_THE_STARTER = (
    "This model was trained and tested on radiographs of the Osteoarthritis Initiative, a research "
    "study in the United States. At another hospital it graded too high."
)


def track_record(package: Path, images: Sequence[Mapping[str, float]] = ()) -> str:
    """`images` are the `image_statistics` of the cases that the page shows."""
    if settings_of(package).phantom:
        return " ".join([PHANTOMS, *_likeness(package, images)])
    if not (package / BUNDLE / REFERENCE_FILE).exists():
        return "This model holds no record of what it was tested on."
    return " ".join([_shown(package), *_likeness(package, images)])


def _shown(package: Path) -> str:
    settings, reference = settings_of(package), Reference.load(package)
    if reference == Reference.load(STARTER):  # An export of it too, which has another id.
        return OF_THE_STARTER
    unit, figure = "knees" if settings.task == "xray" else "exams", ""
    if measured := reference.measured:
        key = "kappa" if "kappa" in measured else "auc"
        estimate = Estimate(*(measured[key + end] for end in ("", "_low", "_high")))
        figure = f"its {in_sentence(titles(settings.target.classes)[key])} was {estimate}"
    if reference.held_out and figure:
        shown = (
            f"This model was adapted on {len(reference.held_out)} local {unit}. In "
            f"cross-validation on {measured['cases']:.0f} of them, {figure}."
        )
    elif reference.held_out:
        shown = f"This model was cross-validated on {len(reference.held_out)} {unit}."
    else:
        shown = (
            f"This model was validated on {len(reference.probabilities)} {unit} from the source of "
            f"its training data, which also helped to choose it{figure and '. On those, '}{figure}."
        )
    return f"{shown} That does not show how it does on images from any other source."


def _likeness(package: Path, images: Sequence[Mapping[str, float]]) -> list[str]:
    if len(images) < MIN_CASES:
        few = "These are too few images to tell whether they are like those that it was made with."
        return [few] if images else []
    if traits := unlike_in(package, images):
        return [
            f"These images differ in {traits} from those that it was made with, so it may be less "
            "accurate on them."
        ]
    return [
        "In brightness, contrast and detail, these images show no clear difference from those that "
        "it was made with."
    ]
