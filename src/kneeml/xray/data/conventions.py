"""Labels, the default model and the published result for radiographs."""

from kneeml.params.schema import Model

UNIT = "knees"
ALLOWED = {"label_grade": ("0", "1", "2", "3", "4"), "side": ("L", "R", "")}
DEFAULT_LABEL = "grade"


def default_model(dataset: str, label: str) -> tuple[str, Model]:
    classes = {"KL-0": [0], "KL-2": [2]}
    return "knee-oa", Model(task="xray", dataset=dataset, label=label, classes=classes)


def published(model: Model) -> tuple[dict[str, float], str]:
    """The paper's figures for this model's question, and how they were obtained."""
    if list(model.classes.values()) != [[0], [2]]:
        return {}, "The paper reports KL-0 against KL-2 only."
    return {"accuracy": 0.898, "f1": 0.8766}, (
        "Wang et al., arXiv:2304.08364: ViT-B/16 on about 1,060 OAI knees (±1.8 points), split at "
        "random by knee, so that many had their other knee in training. Ours are split by person."
    )
