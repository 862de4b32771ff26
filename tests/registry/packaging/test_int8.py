import numpy as np
import onnx
import pytest
from scipy.special import logit

from kneeml.evaluation.calibration import Calibrated
from kneeml.registry.packaging.int8 import as_served, judge, quantise
from kneeml.registry.packaging.onnx_export import export_onnx
from kneeml.runtime.bundle import Bundle
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.sessions import open_session
from kneeml.runtime.settings import NETWORK_FILE, CalibratedTarget, Settings, int8_file
from kneeml.runtime.views import run_views
from tests.models.fusion import test_network as mri
from tests.models.sspe import test_network as xray

INT8_FILE = int8_file(NETWORK_FILE)


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    """A folder with a small transformer in both forms."""
    folder = tmp_path_factory.mktemp("vit")
    export_onnx(xray.network(), xray.images(2).byte(), ["logits"], folder / NETWORK_FILE)
    quantise(folder / NETWORK_FILE, folder / INT8_FILE, [])
    return folder


@pytest.mark.parametrize("kind", ["MatMulInteger", "QLinearConv"])
def test_int8_stays_close_and_cannot_overflow_without_vnni(vit, tmp_path, kind):
    folder, cases = vit, xray.images(8).byte()
    if kind == "QLinearConv":
        folder, network, cases = tmp_path, mri.objective(), mri.exams(8)
        export_onnx(network, cases[:2], network.outputs, folder / NETWORK_FILE)
        quantise(folder / NETWORK_FILE, folder / INT8_FILE, cases.numpy())
    exact, quick = (
        np.array([session.run(None, {"images": case[None]})[0] for case in cases.numpy()])
        for session in map(open_session, [folder / NETWORK_FILE, folder / INT8_FILE])
    )
    assert 0 < np.abs(quick - exact).mean() < 0.05 * np.abs(exact).mean()
    graph = onnx.load(folder / INT8_FILE).graph
    assert kind in {node.op_type for node in graph.node}
    weights = [t for t in graph.initializer if t.data_type == onnx.TensorProto.INT8]
    # AVX2 adds two products of a weight and a byte in 16 bits.
    assert 2 * 255 * max(int(abs(onnx.numpy_helper.to_array(t)).max()) for t in weights) < 2**15


@pytest.mark.parametrize(
    ("moved", "keeps"),
    [
        ({}, True),
        ({99: 0.1, 100: -0.1}, True),
        ({98: 0.1, 99: 0.1, 100: -0.1}, False),
        ({199: 1e-3}, False),
    ],
)
def test_int8_must_keep_the_auc_and_the_decisions(moved, keeps):
    logits, truth = np.c_[np.zeros(200), np.linspace(-4, 4, 200)], np.arange(200) >= 100
    truth[100:150] = False
    exact, changed = Calibrated(logits, Calibration(1.0, [0, 0], 0.5)), logits.copy()
    changed[list(moved), 1] = list(moved.values())
    assert judge(truth, exact, exact.applied_to(changed))[0] == keeps


def test_a_close_call_for_one_target_sends_all_to_fp32_and_missing_labels_do_not_count():
    calibration, quick = Calibration(1.0, [0, 0], 0.5), np.array([[0, 3.0], [0, -3], [0, 3]])
    exact = [Calibrated(quick * 2, calibration)] * 2
    main, _ = as_served(exact, [quick, np.array([[0, 3], [0, 0.1], [0, 3]])])
    assert list(main.logits[:, 1]) == [3, -6, 3]
    flipped = main.applied_to(quick * [[1], [1], [-1]])
    assert judge(np.array([1, 0, -1]), exact[0], flipped)[0]
    assert not judge(np.array([1, 0, 1]), exact[0], flipped)[0]


def test_the_predictor_answers_as_packaging_judged_it_with_fp32_for_close_calls(vit):
    cases = xray.images(60).byte()
    exact, quick = (
        np.array([run_views(session, case, 1)[0] for case in cases.numpy()])
        for session in map(open_session, [vit / NETWORK_FILE, vit / INT8_FILE])
    )
    scale = 1 / np.diff(exact).std()
    calibration = Calibration(scale, list(-scale * exact.mean(axis=0)), 0.4)
    fitted, classes = Calibrated(exact, calibration), {"a": [0], "b": [2]}
    settings = Settings(
        "xray",
        [CalibratedTarget("grade", classes, calibration=calibration)],
        {},
        False,
        precision="int8",
    )
    predictor = Predictor(Bundle.seal(vit, settings))

    logits = np.array([predictor.run(case)["logits"] for case in cases.numpy()])
    answered = predictor.settings.target.calibration.probabilities(logits)[:, 1]
    assert answered == pytest.approx(as_served([fitted], [quick])[0].scores)
    odds = logit(fitted.applied_to(quick).scores) - logit(0.4)
    in_fp32 = np.isclose(answered, fitted.scores, rtol=0, atol=1e-9)
    assert list(in_fp32) == list(abs(odds) < 0.5)
    assert 0 < in_fp32.sum() < 60
