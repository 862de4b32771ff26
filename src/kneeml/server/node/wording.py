"""The words that the report and the picture share."""

from kneeml.core.target import MRI_TARGETS
from kneeml.runtime.answer import Answer

CHECK = "A reader must check it"
KNEES = {"L": "Left knee", "R": "Right knee"}
SIDE_SOURCES = {
    "given": "Given with the image",
    "header": "Stated in the DICOM header",
    "position": "Taken from the knee's position in the film",
    "image": "Estimated from the anatomy in the image",
}


def probabilities(answer: Answer, label: str) -> dict[str, float]:
    """By the class that each is of, such as `KL-2` or `meniscus tear`."""
    main = {_class_name(label, name): chance for name, chance in answer.probabilities.items()}
    return main | {
        _class_name(other, MRI_TARGETS[other].class_names[1]): finding.probability
        for other, finding in answer.also.items()
    }


def _class_name(label: str, name: str) -> str:
    """`tear` alone does not say of what."""
    return f"{label} {name}" if label in ("acl", "meniscus") else name
