"""Asking a model about the same knees again, with their images changed."""

import pandas as pd

from kneeml.errors import InternalError, Refusal
from kneeml.evaluation.steadiness import Steadiness
from kneeml.prediction.perturbations import perturbations_for, perturbed
from kneeml.prediction.scoring import answer_all
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.predictor import Predictor


def measure_steadiness(predictor: Predictor, cases: pd.DataFrame, count: int) -> Steadiness:
    """On a seeded sample of at most `count` cases, each of which it has answered for one knee."""
    titles = {key: one.title for key, one in perturbations_for(predictor.settings).items()}
    sample = cases.sample(min(count, len(cases)), random_state=0)

    def calls(case: Case, answers: list[Answer]) -> list[str | None]:
        knee = answers[0]
        try:
            copies = perturbed(case, knee, predictor.settings) if knee.status == "ok" else []
            return [_call(predictor.predict(copy), knee.side) for copy in copies]
        except Refusal:  # An older package can read a file that today's kneeml refuses.
            return []

    rows = answer_all(predictor, sample, calls)
    table = pd.DataFrame(rows, sample["person"]).reindex(columns=range(len(titles) + 1))
    table = table.set_axis(["unchanged", *titles], axis=1).dropna(subset="unchanged")
    unchanged = table.pop("unchanged")
    changed = table.ne(unchanged, axis=0)
    return Steadiness(changed, table.isna(), titles, left_out=len(sample) - len(table))


def _call(answers: list[Answer], side: str | None) -> str | None:
    """Part of the other knee can be in view, and get a row of its own."""
    if answers[0].status == "error":
        raise InternalError(f"a changed image got no answer ({answers[0].reason})")
    return max(answers, key=lambda knee: (knee.status == "ok", knee.side == side)).prediction
