import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch.optim.optimizer import register_optimizer_step_post_hook

from kneeml.data.arrays import Arrays
from kneeml.errors import KneemlError
from kneeml.models.sspe.objective import create_objective
from kneeml.training import module
from kneeml.training.batches import Cases, Resident
from kneeml.training.fit import fit
from kneeml.training.optimiser import create_optimiser, rate_factor
from kneeml.workspace.params.base import Train
from kneeml.workspace.params.xray import Xray

SECTION = Xray(preprocess={"size": 64}, recipe={"network": {"backbone": "test_vit"}})


@pytest.fixture
def run(tmp_path):
    arrays = tmp_path / "arrays.npy"
    np.save(arrays, np.random.default_rng(0).integers(256, size=(40, 64, 64), dtype=np.uint8))

    def run(count=9, val_classes=2, **params):
        train = Cases(Arrays(arrays), np.arange(count), np.arange(count) % 2)
        val = Cases(Arrays(arrays), np.arange(20, 40), np.arange(20) % val_classes)
        params = Train(**{"epochs": 2, "batch_size": 4, "oversample": False} | params)
        return fit(lambda: create_objective(SECTION, [[0], [1]]), train, val, params)

    return run


def test_one_seed_gives_one_result(run):
    first, again, other = (run(seed=seed).objective.state_dict() for seed in (0, 0, 1))
    assert all(torch.equal(first[key], again[key]) for key in first)
    assert not torch.equal(first["network.head.weight"], other["network.head.weight"])


@pytest.mark.parametrize(("count", "batch", "accumulate"), [(9, 4, 1), (3, 1, 1), (3, 4, 8)])
def test_short_batches_still_train(run, count, batch, accumulate):
    fitted = run(count, batch_size=batch, accumulate=accumulate)
    assert fitted.objective.network.head.weight.abs().sum() > 0


def test_the_best_epoch_is_kept(run, tmp_path):
    fitted = run(epochs=8, learning_rate=0.01, precision="32-true")
    aucs = [scores["val_auc"] for scores in fitted.history]
    assert aucs[-1] < max(aucs) == aucs[fitted.best_epoch - 1]
    logits = fitted.objective(torch.tensor(np.load(tmp_path / "arrays.npy")[20:]))[0].detach()
    assert roc_auc_score(np.arange(20) % 2, logits.diff()[:, 0]) == pytest.approx(max(aucs))


def test_the_moving_average_is_what_is_validated_and_kept(run, tmp_path):
    steps = []

    def keep(optimiser, *_):
        weights = [weight for group in optimiser.param_groups for weight in group["params"]]
        steps.append(next(w for w in weights if w.shape == (2,)).detach().clone())

    with register_optimizer_step_post_hook(keep):
        fitted = run(16, epochs=1, ema_decay=0.75, precision="32-true")
    average = steps[0]
    for bias in steps[1:]:
        average = 0.75 * average + 0.25 * bias
    assert torch.allclose(fitted.objective.network.head.bias, average)
    assert not torch.allclose(average, steps[-1])
    logits = fitted.objective(torch.tensor(np.load(tmp_path / "arrays.npy")[20:]))[0].detach()
    loss = torch.nn.functional.cross_entropy(logits, torch.arange(20) % 2)
    assert fitted.history[0]["val_loss"] == pytest.approx(loss.item(), abs=1e-6)


def test_an_undefined_auc_never_picks_an_epoch(run):
    with pytest.raises(KneemlError, match="two classes"):
        run(val_classes=1)


def test_rates_fall_by_layer_and_follow_the_schedule():
    params = Train(learning_rate=0.1, layer_decay=0.5, head_boost=10.0, warmup=0.1)
    objective = create_objective(SECTION, [[0], [1]])
    groups = create_optimiser(objective, params).param_groups
    rate = {id(parameter): group["lr"] for group in groups for parameter in group["params"]}
    net = objective.network
    layers = [net.head, net.vit.blocks[-1].mlp.fc1, net.vit.blocks[-2].mlp.fc1]
    assert [rate[id(layer.weight)] for layer in layers] == pytest.approx([1, 0.1, 0.05])
    factors = [rate_factor(step, 100, params) for step in (0, 9, 55, 100)]
    assert factors == pytest.approx([0.1, 1, 0.5, 0])


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU has fp16")
def test_the_precision_that_is_recorded_is_the_one_that_ran(run):
    asked, ran = (run(epochs=1, precision=name) for name in ("16-mixed", "bf16-mixed"))
    assert (asked.hardware, asked.history) == (ran.hardware, ran.history)


def test_cases_held_on_the_device_train_as_a_loader_does(run, monkeypatch):
    loaded = run(epochs=3).history
    monkeypatch.setattr("kneeml.training.batches.CASES_IN_A_COPY", 7)
    monkeypatch.setattr(module, "batches_on", lambda device, *rest: Resident(*rest, device))
    assert run(epochs=3).history == loaded
