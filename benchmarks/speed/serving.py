"""Latency through `mlflow models serve`. Ours gets files; the baseline gets prepared arrays."""

import json
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory

import mlflow.pytorch
import numpy as np
import timm
from mlflow.models import infer_signature

from benchmarks.speed.baselines import StockFusion, stock_vit
from benchmarks.speed.knees import crops
from benchmarks.speed.packages import untrained_fusions
from benchmarks.speed.timing import interleaved, row
from kneeml.doctor.samples import section_of
from kneeml.runtime.bundle import BUNDLE
from kneeml.runtime.sessions import open_session
from kneeml.runtime.settings import NETWORK_FILE
from tests.end_to_end.shell import as_text, run, served
from tests.helpers import crop
from tests.releases.conftest import old_code, unpack
from tests.scanner import PLANES, as_npy

RANDOM = np.random.default_rng(0)
ROUNDS = 61


def ask(server, bodies):
    status, text = server.send(next(bodies))
    assert status == 200, text
    assert "refused" not in text, text


def served_seconds(packages, cases, networks, array, rounds, scratch, others=()):
    """Of each stock network, then of each package, and then of the other works."""
    example = array.astype(np.float32)
    rows = ({name: as_text(data) for name, data in files.items()} for files in cases)
    ours = [json.dumps({"dataframe_records": [cells]}).encode() for cells in rows]
    theirs = [json.dumps({"inputs": array.tolist()}, separators=(",", ":")).encode()]
    stocks = [Path(scratch, f"stock{number}") for number in range(len(networks))]
    for network, stock in zip(networks, stocks, strict=True):
        mlflow.pytorch.save_model(
            network.eval(),
            stock,
            input_example=example,
            signature=infer_signature(example),
            pip_requirements=["torch"],
        )
    with ExitStack() as stack:
        works = [
            partial(ask, stack.enter_context(served(folder, ".", output=DEVNULL)), cycle(bodies))
            for folders, bodies in [(stocks, theirs), (packages, ours)]
            for folder in folders
        ]
        return interleaved([*works, *others], rounds)


def knee():
    with TemporaryDirectory() as scratch:
        packages = [Path(scratch, name) for name in ("starter", "starter-0.2")]
        run(scratch, "kneeml", "export", "starter", packages[0])
        unpack(2, code := Path(scratch, "code"))
        run(scratch, "kneeml", "export", "starter", packages[1], **old_code(code))
        files, kind = crops(ROUNDS + 1, Path(scratch))
        cases, array = [{"image": Path(path).read_bytes()} for path in files], crop()[None]
        sessions = [open_session(package / BUNDLE / NETWORK_FILE) for package in packages]
        bare = [partial(session.run, None, {"images": array}) for session in sessions]
        vit = section_of("cpu", "xray").recipe.network.backbone
        stem = section_of("starter", "xray").recipe.network.stem
        networks = [stock_vit(vit), timm.create_model(stem, in_chans=1, num_classes=5)]
        times = served_seconds(packages, cases, networks, array[None], ROUNDS, scratch, bare)
    of_vit, of_stem, ours, earlier, network, earlier_network = 1000 * np.array(times)
    title = f"One of the {kind}, served by `starter`"
    row(f"{title}, against {vit}", of_vit, ours, least=6, unit="ms")
    row(f"The same, against its stem, {stem}", of_stem, ours, least=6, unit="ms")
    outside = ours - network, earlier - earlier_network
    row("Its time outside the grading network, against 0.2's", *outside, most=0.5, unit="ms")


def exam():
    files = {p: as_npy(RANDOM.integers(256, size=(32, 256, 256), dtype=np.uint8)) for p in PLANES}
    array = RANDOM.integers(256, size=(1, 3, 32, 224, 224))
    with TemporaryDirectory() as scratch:
        packages = untrained_fusions(scratch)
        stock, *ours = served_seconds(
            packages.values(), [files], [StockFusion()], array, 5, scratch
        )
    for precision, times in zip(packages, ours, strict=True):
        row(f"One exam served, {precision}", stock, times, least=2)
