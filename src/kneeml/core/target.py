"""What a model answers for. A model has a list of targets, and the first is its main one."""

from dataclasses import dataclass, field
from typing import Literal

KL_GRADES, OARSI_GRADES = 5, 4


@dataclass(frozen=True)
class Target:
    name: str
    """The label that it is learnt from, such as `grade` or `acl`."""
    classes: dict[str, list[int]] = field(default_factory=dict)
    """Each class's labels, from the lowest up. A length has none."""

    @property
    def kind(self) -> Literal["ordinal", "binary", "length"]:
        if not self.classes:
            return "length"
        return "binary" if len(self.classes) == 2 else "ordinal"

    @property
    def class_names(self) -> list[str]:
        return list(self.classes)

    @property
    def is_kl_scale(self) -> bool:
        """Whether its classes are the five KL grades."""
        grades = [[grade] for grade in range(KL_GRADES)]
        return self.name == "grade" and list(self.classes.values()) == grades

    def class_of_probability(self, called: str) -> str:
        """An answer's `probability` is of the positive one of two classes, or else of its call."""
        return self.class_names[1] if self.kind == "binary" else called

    @property
    def knows(self) -> str:
        """Such as `grade 0 or 2`."""
        labels = [str(label) for group in self.classes.values() for label in group]
        return f"{self.name} {', '.join(labels[:-1])} or {labels[-1]}"


MRI_TARGETS = {
    "acl": Target("acl", {"intact": [0], "tear": [1]}),
    "meniscus": Target("meniscus", {"intact": [0], "tear": [1]}),
    "abnormal": Target("abnormal", {"normal": [0], "abnormal": [1]}),
}
OARSI_TITLES = {
    "jsn_medial": "medial joint-space narrowing",
    "jsn_lateral": "lateral joint-space narrowing",
    "osteophyte_femur_medial": "medial femoral osteophytes",
    "osteophyte_femur_lateral": "lateral femoral osteophytes",
    "osteophyte_tibia_medial": "medial tibial osteophytes",
    "osteophyte_tibia_lateral": "lateral tibial osteophytes",
}
OARSI_TARGETS = {
    name: Target(name, {f"OARSI-{grade}": [grade] for grade in range(OARSI_GRADES)})
    for name in OARSI_TITLES
}
FURTHER_TARGETS = MRI_TARGETS | OARSI_TARGETS
"""Those that a model can learn beside its main one. A label is its class's number."""
