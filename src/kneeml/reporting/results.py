"""A model's answers on labelled cases, and the figures that follow from them."""

from dataclasses import asdict

import pandas as pd

from kneeml.errors import KneemlError
from kneeml.evaluation.calibration import calibration_error
from kneeml.evaluation.metrics import measure
from kneeml.manifest import prefixed


class Results:
    def __init__(self, cases: pd.DataFrame, answers: pd.DataFrame, classes: list[str]) -> None:
        self.cases, self.answers, self.classes = cases, answers, classes
        scored = answers["status"] == "ok"
        self.refusals = answers.loc[~scored, "reason"].value_counts().to_dict()
        self.truth = cases.loc[scored, "truth"].to_numpy()
        if len(set(self.truth)) < len(classes):
            causes = "; ".join(map(str, self.refusals))
            raise KneemlError(f"No figures: the model refused every case of a class ({causes}).")
        self.people = cases.loc[scored, "person"].to_numpy()
        self.probability = answers.loc[scored, "probability"].to_numpy()
        self.threshold = float(answers["threshold"].iloc[0])
        self.model_id = str(answers["model_id"].iloc[0])
        self.phantom = bool(answers["phantom"].iloc[0])
        self.estimates = measure(self.truth, self.probability, self.threshold, self.people)

    def figures(self) -> dict[str, float]:
        figures: dict[str, float] = {
            "cases": len(self.truth),
            "people": len(set(self.people)),
            "refused": len(self.cases) - len(self.truth),
            "calibration_error": calibration_error(self.truth, self.probability),
        }
        for name, found in self.estimates.items():
            figures |= {f"{name}_{k}".removesuffix("_value"): v for k, v in asdict(found).items()}
        return figures

    def predictions(self) -> pd.DataFrame:
        truth = self.cases["truth"].map(lambda number: self.classes[number])
        known = self.cases[["person", *prefixed(self.cases, "extra_")]]
        return self.answers.assign(truth=truth).join(known)
