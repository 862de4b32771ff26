"""Training on a GPU, with random pixels.

python -m benchmarks.speed.gpu THE_CARDS_DENSE_BF16_TFLOPS
"""

import sys
import time

from torch.utils.flop_counter import FlopCounterMode

from benchmarks.speed.training import DEVICE, batch, random_cases
from kneeml.doctor.samples import objective_of, section_of
from kneeml.training.fit import fit
from kneeml.workspace.params.base import Scale

EPOCH = {"xray": 4572, "mri": 1130}
"""KL-0 and KL-2 knees of the OAI crops' training split, oversampled; MRNet's training exams."""
SHAPE = {"xray": (224, 224), "mri": (3, 32, 224, 224)}
LARGE_BATCH = {"train.batch_size": 64, "train.accumulate": 2}
ROWS = [
    ("paper", "xray", {}, False, 1024),
    ("paper", "xray", LARGE_BATCH, True, 1024),
    ("gpu", "xray", {}, False, 4096),
    ("paper", "mri", {}, False, 96),
]
"""A preset, its task, changes to it, whether it is compiled, and the cases in a timed epoch."""


def cases_per_second(section, cases, compiled):
    """In the second epoch, since the first one also chooses kernels and compiles."""
    train, ends = section.recipe.train.model_copy(update={"epochs": 2}), []

    def note_end(*_):
        ends.append(time.perf_counter())

    fit(objective_of(section).train, *cases, train, note_end, scale=Scale(compile=compiled))
    return len(cases[0]) / (ends[1] - ends[0])


def operations_per_case(section, shape, count=4):
    with FlopCounterMode(display=False) as counter:
        objective_of(section).to(DEVICE).loss(*batch(count, *shape)).backward()
    return counter.get_total_flops() / count


def measure(peak, rows=ROWS):
    for preset, task, changes, compiled, count in rows:
        section = section_of(preset, task, changes)
        with random_cases(count, SHAPE[task]) as cases:
            rate = cases_per_second(section, cases, compiled)
        tflops = rate * operations_per_case(section, SHAPE[task]) / 1e12
        train = section.recipe.train
        print(
            f"{preset}, {task}, batch {train.batch_size}{', compiled' * compiled}: "
            f"{rate:.0f} cases/s, {tflops:.0f} TFLOPS, {tflops / peak:.0%} of the peak. "
            f"Its {train.epochs} epochs would take {train.epochs * EPOCH[task] / rate / 60:.1f} "
            "minutes.",
            flush=True,
        )


if __name__ == "__main__":
    measure(float(sys.argv[1]))
