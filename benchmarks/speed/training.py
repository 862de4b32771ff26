"""The training rows, on random pixels. They need no MLflow, DVC or Prefect."""

import subprocess
import sys
from contextlib import chdir, contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from benchmarks.speed.baselines import StockFusion, stock_sspe_loss, stock_vit
from benchmarks.speed.timing import interleaved, row
from kneeml.data.arrays import Arrays
from kneeml.doctor.samples import cases_for, objective_of, section_of
from kneeml.training.batches import Cases
from kneeml.training.fit import fit
from kneeml.training.hardware import fastest_precision, keep_freed_memory, training_device
from kneeml.training.optimiser import create_optimiser
from kneeml.workspace import Workspace

DEVICE = training_device()
ROUNDS, LOOP_STEPS = 3, 20


def batch(count, *shape):
    inputs = torch.randint(1, 256, (count, *shape), dtype=torch.uint8, device=DEVICE)
    return inputs, torch.arange(count, device=DEVICE) % 2


def stepper(optimiser, loss, precision="32-true"):
    def step():
        with torch.autocast(DEVICE, torch.bfloat16, enabled=precision != "32-true"):
            value = loss()
        optimiser.zero_grad()
        value.backward()
        optimiser.step()
        value.item()  # Waits for a GPU.

    # The baselines share this process, so they gain from it too.
    keep_freed_memory()
    return step


def our_step(params, cases):
    ours = objective_of(params).to(DEVICE)
    ours.fixed_shapes = DEVICE == "cuda"
    optimiser = create_optimiser(ours, params.recipe.train)
    return stepper(optimiser, lambda: ours.loss(*cases), fastest_precision())


def stock_step(network, loss):
    return stepper(torch.optim.Adam(network.to(DEVICE).parameters(), 1e-5, fused=True), loss)


def sspe_row(preset, title, goal, our_targets, stock_targets):
    params = section_of(preset, "xray")
    vit, few = stock_vit(params.recipe.network.backbone), batch(stock_targets, 224, 224)
    stock = stock_step(vit, lambda: stock_sspe_loss(vit, *few, params.recipe))
    theirs, ours = interleaved([stock, our_step(params, batch(our_targets, 224, 224))], ROUNDS)
    rates = [our_targets / s for s in ours], [stock_targets / s for s in theirs]
    row(title, *rates, least=goal, unit="targets/s")


def paper():
    targets = 16 if DEVICE == "cuda" else 3
    sspe_row("paper", "SSPE-ViT, the paper's objective, ViT-B/16", 2.2, targets, targets)


def preset():
    sspe_row("cpu", "The `cpu` preset's training", 20, 16, 16 if DEVICE == "cuda" else 3)


@contextmanager
def random_cases(count, shape=(224, 224)):
    """Training and validation cases, in a scratch folder that is the current one."""
    with TemporaryDirectory() as scratch, chdir(scratch):
        np.save("arrays.npy", batch(count, *shape)[0].cpu())
        rows = np.arange(count)
        yield [Cases(Arrays(Path("arrays.npy")), part, part % 2) for part in (rows, rows[:2])]


def logger():
    if not find_spec("mlflow"):
        return None
    from kneeml.registry.runs import log_scores
    from kneeml.registry.store import experiment_id, open_store

    run = (client := open_store(Workspace())).create_run(experiment_id(client, "speed")).info.run_id
    return lambda epoch, scores: log_scores(client, run, epoch, scores)


def loop():
    params = section_of("cpu", "xray")
    train, ours = params.recipe.train.model_copy(update={"epochs": 1}), objective_of(params)
    images, labels = batch(train.batch_size, 224, 224)
    step = stepper(
        create_optimiser(ours.to(DEVICE), train),
        lambda: cross_entropy(ours.network(images), labels),
        fastest_precision(),
    )

    def whole():
        fit(ours.train, *cases, train, log, Path("last.ckpt"))
        Path("last.ckpt").unlink()

    def bare():
        ours.to(DEVICE).train()
        for _ in range(LOOP_STEPS):
            step()

    with random_cases(count := LOOP_STEPS * train.batch_size) as cases:
        log, _ = logger(), step()
        works = [whole, bare]
        rates = ([count / s for s in times] for times in interleaved(works, ROUNDS, warm_ups=0))
        row("The whole training loop", *rates, least=0.95, unit="targets/s")


def busy():
    def beside_a_busy_process(work):
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
            try:
                work()
            finally:
                process.kill()

    for task, count in {"xray": 640, "mri": 96}.items():
        params = section_of("demo", task)
        train = params.recipe.train.model_copy(update={"epochs": 1})
        with random_cases(count, cases_for(params, 1)[0].shape[1:]) as cases:
            work = partial(fit, partial(objective_of, params), *cases, train)
            times = interleaved([partial(beside_a_busy_process, work), work], ROUNDS)
        row(f"The demo's {task} training, beside a busy process", *times, most=2.5)


def fusion():
    count, network = 4 if DEVICE == "cuda" else 1, StockFusion()
    exams, labels = cases = batch(count, 3, 32, 224, 224)
    stock = stock_step(network, lambda: cross_entropy(network(exams), labels))
    works = [our_step(section_of("paper", "mri"), cases), stock]
    # The heap takes a few steps to reach its size.
    rates = ([count / s for s in times] for times in interleaved(works, 3 * ROUNDS, warm_ups=3))
    row("Fusion CNN training, the paper's network", *rates, least=2, unit="exams/s")
