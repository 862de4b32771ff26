"""kneeml with only the packages of light/pyproject.toml to import."""

import json
import re
import signal
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path

import pandas as pd
import pytest
from pydicom import dcmread
from pynetdicom import AE, AllStoragePresentationContexts, evt

from tests.end_to_end.shell import ENVIRONMENT, free_port, listens, run, started, until
from tests.films import as_dicom, film
from tests.helpers import crop, modules_outside, save
from tests.server.node.rig import UIDS

ROOT = Path(__file__).parents[2]
FULL, LIGHT = (
    tomllib.loads((ROOT / f"{top}/pyproject.toml").read_text()) for top in (".", "light")
)
# On Windows, a file that is opened with no encoding is not UTF-8.
START = """import sys, warnings
sys.modules.update(dict.fromkeys({absent}))
warnings.filterwarnings("error", category=EncodingWarning, module="kneeml")
import kneeml.server.review.commands
from kneeml.cli.main import main
main()"""


@pytest.fixture(scope="module")
def kneeml():
    absent = modules_outside(LIGHT["project"]["dependencies"])
    assert {"torch", "scipy", "sklearn", "mlflow"} <= set(absent)
    return sys.executable, "-X", "warn_default_encoding", "-c", START.format(absent=absent)


def test_it_is_the_same_package_with_fewer_dependencies():
    assert LIGHT["project"]["version"] == FULL["project"]["version"] + "+light"
    assert set(LIGHT["project"]["dependencies"]) < set(FULL["project"]["dependencies"])
    full, light = (p["tool"]["hatch"]["build"]["targets"]["wheel"] for p in (FULL, LIGHT))
    files = {f"../{source}": place for source, place in full["force-include"].items()}
    assert light["force-include"] == files | {"../src/kneeml": "kneeml"}


def test_a_checkout_on_windows_keeps_the_bytes_that_a_models_id_covers(tmp_path):
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    save(tmp_path / ".gitattributes", (ROOT / ".gitattributes").read_bytes())
    names = ["src/kneeml/starter/artifacts/knee/settings.json", "src/kneeml/runtime/case.py"]
    for name in names:
        save(tmp_path / name, "a\nb\n")
    run(tmp_path, "git", "add", ".")
    run(tmp_path, "git", "-c", "core.autocrlf=true", "checkout-index", "--all", "--prefix=new/")
    assert {(tmp_path / "new" / name).read_bytes() for name in names} == {b"a\nb\n"}


def test_it_calls_nothing_that_windows_lacks(tmp_path):
    """Only the standard library's types are read, which is quick, so other errors mean nothing."""
    options = "--config-file= --platform win32 --no-site-packages --check-untyped-defs"
    said = run(ROOT, "mypy", *options.split(), "--cache-dir", tmp_path, "src", succeeds=False)
    lacking = set(re.findall(r'src/kneeml/(\S+?):\d+: error: Module (?:"\w+" )?has no attr', said))
    assert "pipeline/ui.py" in lacking
    assert not [name for name in lacking if not name.startswith(("pipeline/ui", "training/"))]


def test_it_grades_a_batch_and_says_what_training_lacks(kneeml, tmp_path):
    save(tmp_path / "in/both.dcm", as_dicom(film()[0]))
    for seed in range(20):
        save(tmp_path / f"in/膝{seed}.png", crop(seed))
    predict = *kneeml, "predict", "starter", "in", "--page", "a.html"
    done = subprocess.run(
        predict, cwd=tmp_path, capture_output=True, env=ENVIRONMENT | {"PYTHONIOENCODING": "cp1252"}
    )
    assert done.returncode == 0, done.stderr
    rows = pd.read_csv(BytesIO(done.stdout))
    assert list(rows["status"]) == ["ok"] * 22
    assert "in/膝0.png" in set(rows["source"])
    assert b"differ from the model's training data" in done.stderr
    assert "trains nothing" in run(tmp_path, *kneeml, "doctor")
    assert "no exported model" in run(tmp_path, *kneeml, "predict", "strater", "in", succeeds=False)
    assert "pip install" in run(tmp_path, *kneeml, "adapt", "starter", "in", succeeds=False)


def test_it_evaluates_and_says_what_the_page_lacks(kneeml, tmp_path):
    for seed in range(4):
        save(tmp_path / f"in/{seed % 2 * 3}/{seed}R.png", crop(seed, seed % 2 * 3))
    run(tmp_path, *kneeml, "evaluate", "starter", "in")
    assert json.loads((tmp_path / "evaluation/metrics.json").read_text())["cases"] == 4
    assert "need the full install" in (tmp_path / "evaluation/report.html").read_text()


def test_its_node_answers_a_film(kneeml, tmp_path):
    results, peer, port = [], AE("PACS"), free_port()
    peer.supported_contexts = AllStoragePresentationContexts
    handlers = [(evt.EVT_C_STORE, lambda event: results.append(event.dataset.Modality) or 0)]
    knee = dcmread(BytesIO(as_dicom(crop(), **UIDS)))
    peer.add_requested_context(knee.SOPClassUID, knee.file_meta.TransferSyntaxUID)
    with ExitStack() as stack:
        archive = peer.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
        stack.callback(archive.shutdown)
        options = "--port", port, "--send-to", f"PACS@127.0.0.1:{archive.server_address[1]}"
        node = stack.enter_context(started(tmp_path, *kneeml, "listen", *options))
        until(lambda: listens(port), node)
        association = peer.associate("127.0.0.1", port, ae_title="KNEEML")
        assert association.send_c_store(knee).Status == 0
        association.release()
        until(lambda: len(results) == 2, node, seconds=120)
        node.send_signal(signal.SIGTERM)
        assert node.wait() == 0
    assert "SR" in results
