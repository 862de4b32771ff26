"""A user's program, written against release 1's Python API. It never changes."""

import json
import sys
from pathlib import Path

import torch

import kneeml
from kneeml import sspe

top, found = Path(sys.argv[1]), {}
knees = sorted(top.glob("outside/**/*.png"))


def rows(answers):
    names = answers["source"].map(lambda source: Path(source).name)
    return answers.assign(source=names).to_dict("records")


model = kneeml.load_model("knee-oa", workspace=top / "lab")
found["model"] = [isinstance(model, kneeml.Model), model.id, model.classes]
found["knees"] = rows(model.predict(top / "outside", str(top / "knees/PHANTOMS.txt")))
found["side"] = rows(model.predict(path=knees[0], side="R"))
found["export"] = rows(kneeml.load_model(top / "export").predict(*knees[:3]))
found["exams"] = rows(kneeml.load_model("models:/knee-acl/1", top / "lab").predict(top / "exams"))
figures = model.evaluate(top / "outside", output=top / "lab/evaluation")
found["figures"] = {key: figures[key] for key in ("model_id", "cases", "auc", "accuracy")}
found["keys of the figures"] = dict.fromkeys(figures)
try:
    kneeml.load_model("absent", top / "lab")
except kneeml.KneemlError as error:
    found["error"] = "absent" in str(error)

torch.manual_seed(0)
network = sspe.sspe_vit(
    "test_vit", None, size=112, classes=2, key_regions=(4, 6), context_tokens=12, shuffle=True
)
torch.nn.init.normal_(network.head.weight, std=0.3)
images, labels = torch.rand(4, 112, 112), torch.tensor([0, 1, 0, 1])
batch = sspe.exchange(network, images, labels, candidates=2, sequences=4)
found["batch"] = [isinstance(batch, sspe.Exchanged), len(batch.logits), batch.weight.tolist()]
found["sequences"] = [batch.labels.tolist(), batch.mixed.tolist()]
found["loss"] = sspe.hybrid_loss(batch, epsilon=0.2, alpha=0.3, beta=None).item()
Path(sys.argv[2]).write_text(json.dumps(found))
