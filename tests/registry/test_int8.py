import numpy as np
import onnx
import pytest

from kneeml.evaluation.calibration import Calibrated
from kneeml.imaging.runtime import open_session
from kneeml.registry.export import export_onnx
from kneeml.registry.int8 import judge, quantise
from tests.mri import test_network as mri
from tests.xray import test_network as xray


@pytest.mark.parametrize("kind", ["MatMulInteger", "QLinearConv"])
def test_int8_stays_close_and_cannot_overflow_without_vnni(tmp_path, kind):
    is_vit = kind == "MatMulInteger"
    network = xray.network() if is_vit else mri.objective()
    cases = xray.images(8).byte() if is_vit else mri.exams(8)
    export_onnx(network, cases[:2], getattr(network, "outputs", ["logits"]), tmp_path / "fp32")
    quantise(tmp_path / "fp32", tmp_path / "int8", cases.numpy())
    exact, quick = (
        np.array([session.run(None, {"images": case[None]})[0] for case in cases.numpy()])
        for session in map(open_session, [tmp_path / "fp32", tmp_path / "int8"])
    )
    assert 0 < np.abs(quick - exact).mean() < 0.05 * np.abs(exact).mean()
    graph = onnx.load(tmp_path / "int8").graph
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
    exact, changed = Calibrated(logits, 1.0, [0, 0], 0.5), logits.copy()
    changed[list(moved), 1] = list(moved.values())
    assert judge(truth, exact, exact.applied_to(changed))[0] == keeps
