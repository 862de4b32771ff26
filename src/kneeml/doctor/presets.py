"""How long each preset would train on this machine."""

from collections.abc import Iterator

from torch.utils.flop_counter import FlopCounterMode

from kneeml.doctor import Finding
from kneeml.doctor.samples import IMAGES, cases_for, objective_of, section_of
from kneeml.runtime.settings import TaskName
from kneeml.training.hardware import gpu_count
from kneeml.training.timing import time_step, work_in
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.presets import preset_names
from kneeml.workspace.params.xray import Xray

# Training and validation cases. Oversampling brings the OAI crops' KL-2 up to their 2,286 of KL-0.
TWO_GRADES, ALL_GRADES, MRNET = (4572, 540), (5778, 826), (1660, 113)
TIMED = ("demo", "cpu")
"""On a CPU, the other presets are reckoned from `cpu` by their counts of operations.

That does not hold for a stem, whose convolutions take much longer for each."""


def estimate_presets() -> Iterator[Finding]:
    yield Finding("Presets", "take roughly this long to train, on the OAI crops and on MRNet:")
    seconds_per_operation: dict[TaskName, float] = {}
    for preset in preset_names():
        times = []
        for task, images in IMAGES.items():
            section = section_of(preset, task)
            train, passes = section.recipe.train, section.recipe.passes_per_case()
            has_stem = isinstance(section, Xray) and section.recipe.network.stem
            if preset in TIMED or has_stem or gpu_count():
                cases = cases_for(section, train.batch_size)
                seconds = time_step(objective_of(section), *cases, train)
            else:
                seconds = seconds_per_operation[task] * _operations(section)
            if preset == "cpu":
                seconds_per_operation[task] = seconds / _operations(section)
            has_all_grades = preset == "starter" or section.recipe.learns_every_label()
            drawn, val = MRNET if task == "mri" else ALL_GRADES if has_all_grades else TWO_GRADES
            steps = work_in(drawn, val / passes, train.epochs) / train.batch_size
            times.append(f"{in_words(seconds * steps)} for {images}")
        search = ", without its search" if section.search.trials else ""
        yield Finding(f"  {preset}", " and ".join(times) + search)


def _operations(section: Xray | Mri) -> float:
    """Of a step's forward pass. The meta device only works out shapes."""
    objective = objective_of(section).to("meta")
    objective.fixed_shapes = True
    with FlopCounterMode(display=False) as counter:
        objective.loss(*cases_for(section, section.recipe.train.batch_size, "meta"))
    return float(counter.get_total_flops())


def in_words(seconds: float) -> str:
    for unit, length in [("days", 86_400), ("hours", 3600), ("minutes", 60)]:
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} seconds"
