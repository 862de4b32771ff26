"""The GPU's goals, on random pixels. This has never run on a GPU.

python -m benchmarks.speed.gpu THE_CARDS_DENSE_BF16_TFLOPS
"""

import sys
from functools import partial

from torch.profiler import DeviceType, profile
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.speed.timing import seconds
from benchmarks.speed.training import DEVICE, batch, objective, random_cases, section
from kneeml.training.fit import fit

OAI_EPOCH = 4572
"""KL-0 and KL-2 knees of the OAI crops' training split, oversampled."""


def measure(peak, count=OAI_EPOCH):
    paper, gpu = section("paper", "xray"), section("gpu", "xray")
    size, train = paper.recipe.train.batch_size, paper.recipe.train.model_copy(update={"epochs": 1})
    network = objective(paper).to(DEVICE)
    with FlopCounterMode(display=False) as counter:
        network.loss(*batch(size, 224, 224)).backward()
    with random_cases(count) as cases:
        epoch = partial(fit, network.train, *cases, train)
        rate = counter.get_total_flops() * count / size / seconds(epoch) / 1e12
        print(f"paper: {rate:.0f} TFLOPS, {rate / peak:.0%} of the peak; the goal is 45%")
        with profile() as profiled:
            taken = seconds(epoch)
        kernels = (event for event in profiled.events() if event.device_type == DeviceType.CUDA)
        busy = sum(event.device_time for event in kernels) / 1e6 / taken
        print(f"paper: the card is busy {busy:.0%} of the time; the goal is 95%")
        taken = seconds(partial(fit, partial(objective, gpu), *cases, gpu.recipe.train))
        print(f"gpu: {taken / 60:.1f} minutes of training, with no validation; the goal is 5")


if __name__ == "__main__":
    measure(float(sys.argv[1]))
