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
from benchmarks.speed.commands import run
from benchmarks.speed.knees import crops
from benchmarks.speed.packages import untrained_fusions
from benchmarks.speed.timing import interleaved, row
from kneeml.doctor.samples import section_of
from kneeml.prediction.packages import STARTER
from kneeml.runtime.bundle import BUNDLE
from kneeml.runtime.sessions import open_session
from kneeml.runtime.settings import NETWORK_FILE
from tests.end_to_end.shell import as_text, served
from tests.helpers import crop
from tests.scanner import PLANES, as_npy

RANDOM = np.random.default_rng(0)


def ask(server, bodies):
    status, text = server.send(next(bodies))
    assert status == 200, text
    assert "refused" not in text, text


def compare(title, goal, rounds, packages, cases, network, array, scratch, bare=None):
    example = array.astype(np.float32)
    mlflow.pytorch.save_model(
        network.eval(),
        stock := Path(scratch, "stock"),
        input_example=example,
        signature=infer_signature(example),
        pip_requirements=["torch"],
    )
    rows = ({name: as_text(data) for name, data in files.items()} for files in cases)
    ours = [json.dumps({"dataframe_records": [cells]}).encode() for cells in rows]
    theirs = [json.dumps({"inputs": array.tolist()}, separators=(",", ":")).encode()]
    with ExitStack() as stack:
        works = [
            partial(ask, stack.enter_context(served(folder, ".", output=DEVNULL)), cycle(bodies))
            for folder, bodies in [(stock, theirs), *((p, ours) for p in packages.values())]
        ]
        baseline, *others = interleaved([*works, *filter(None, [bare])], rounds)
    for name, times in zip(packages, others, strict=False):
        row(f"{title}, {name}", baseline, times, least=goal)
    if bare:
        rest = [whole - network for whole, network in zip(others[0], others[-1], strict=True)]
        row("Decoding, detection, orientation and MLflow, as a share", rest, others[0], most=0.2)


def knee():
    with TemporaryDirectory() as scratch:
        run("kneeml", "export", "starter", package := Path(scratch, "starter"))
        files, kind = crops(62, Path(scratch))
        cases = [{"image": Path(path).read_bytes()} for path in files]
        session, array = open_session(STARTER / BUNDLE / NETWORK_FILE), crop()[None]
        bare = partial(session.run, None, {"images": array})
        vit = section_of("cpu", "xray").recipe.network.backbone
        stem = section_of("starter", "xray").recipe.network.stem
        stock_stem = timm.create_model(stem, in_chans=1, num_classes=5)
        for name, network in {vit: stock_vit(vit), stem: stock_stem}.items():
            title, place = f"One knee served by `starter`, against {name}", Path(scratch, name)
            compare(title, 6, 61, {kind: package}, cases, network, array[None], place, bare)


def exam():
    files = {p: as_npy(RANDOM.integers(256, size=(32, 256, 256), dtype=np.uint8)) for p in PLANES}
    array = RANDOM.integers(256, size=(1, 3, 32, 224, 224))
    with TemporaryDirectory() as scratch:
        packages = untrained_fusions(scratch)
        compare("One exam served", 2, 5, packages, [files], StockFusion(), array, scratch)
