"""Whole commands, in the current workspace, with their start-up."""

import shutil
import subprocess
import sys
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks.speed.knees import crops
from benchmarks.speed.timing import interleaved, row, seconds
from kneeml.data.manifest import read_csv, used
from kneeml.pipeline.create import create_workspace
from kneeml.prediction.packages import STARTER, load_predictor
from kneeml.prediction.scoring import answer
from kneeml.runtime.bundle import BUNDLE
from kneeml.runtime.sessions import open_session
from kneeml.runtime.settings import NETWORK_FILE
from kneeml.workspace import Workspace
from tests.films import as_dicom, film
from tests.helpers import crop, save

# A process's peak includes its parent's size at the fork, so a small parent stands between.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9)"""


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def peak_gb(*command):
    """Of the command's largest process."""
    return float(run(sys.executable, "-c", PEAK, *command))


def labelled_crops():
    workspace = Workspace()
    files = workspace.dataset(workspace.params().models["knee-oa"].datasets[0])
    return used(read_csv(files.manifest))


def predict():
    predictor, peaks = load_predictor(STARTER), []
    network = open_session(STARTER / BUNDLE / NETWORK_FILE)
    with TemporaryDirectory() as scratch:
        files, kind = crops(1000, Path(scratch))
        answers = [a for file in files for a in answer(predictor, {"case": "", "file_image": file})]
        arrays = [found.array[None] for found in answers if found.array is not None]
        works = [
            lambda: peaks.append(peak_gb("kneeml", "predict", "starter", *files)),
            lambda: [network.run(None, {"images": array}) for array in arrays],
        ]
        rates = ([1000 / s for s in times] for times in interleaved(works, 2, warm_ups=0))
    row(f"`kneeml predict starter` on 1,000 {kind}", *rates, least=0.9, unit="crops/s")
    row("Its memory", peaks, [1] * len(peaks), most=1, unit="GB")


def start():
    with TemporaryDirectory() as scratch:
        commands = [
            [sys.executable, "-c", "import mlflow"],
            ["kneeml", "--help"],
            ["kneeml", "predict", "starter", save(Path(scratch, "a.dcm"), as_dicom(film()[0]))],
        ]
        baseline, helped, scored = interleaved([partial(run, *words) for words in commands], 7)
    row("`kneeml --help`", helped, baseline, most=0.2)
    row("`kneeml predict starter` on one film", scored, baseline, most=0.35)


def install():
    root = Path(__file__).parents[2]
    with TemporaryDirectory() as scratch:
        run(sys.executable, "-m", "venv", "--without-pip", scratch)
        pip = [sys.executable, "-m", "pip", "--python", f"{scratch}/bin/python", "install"]
        run(*pip, "--no-compile", "-c", root / "constraints.txt", root / "light")
        run(f"{scratch}/bin/kneeml", "predict", "starter", save(Path(scratch, "a.png"), crop()))
        size = sum(path.stat().st_size for path in Path(scratch, "lib").rglob("*")) / 1e6
    row("The light install, with the starter", [size], [400], most=1, unit="MB")


def idle():
    times = interleaved([partial(run, "dvc", command) for command in ("repro", "status")], 3)
    row("`dvc repro` with nothing to do", *times, most=4)


def copy_crops(cases, times, folder):
    """Each copy is another person's, and differs in one pixel, so that it is no duplicate."""
    for number, case in enumerate(cases.itertuples()):
        pixels = np.array(Image.open(case.file_image))
        (place := folder / case.split / case.label_grade).mkdir(parents=True, exist_ok=True)
        for copy in range(times):
            pixels[0, copy] ^= 1
            name = f"{number * times + copy:07}{case.side}.png"
            Image.fromarray(pixels).save(place / name, compress_level=1)


def prepare_once(workspace, found):
    peaks, modules = [], ["kneeml.pipeline index", "kneeml.pipeline validate", "flows.preprocess"]
    with chdir(workspace):
        taken = seconds(
            lambda: [
                peaks.append(peak_gb(sys.executable, "-m", *m.split(), "crops")) for m in modules
            ]
        )
        shutil.rmtree(Workspace().dataset("crops").folder)
    found.append((taken, max(peaks)))


def scale():
    cases, found = labelled_crops(), {1: [], 10: []}
    with TemporaryDirectory() as scratch:
        for times in found:
            copy_crops(cases, times, Path(scratch, f"{times}-crops"))
            create_workspace(workspace := Path(scratch, str(times)), "cpu")
            with chdir(workspace):
                run("kneeml", "data", "add", f"../{times}-crops", "--link", "--name", "crops")
                run(sys.executable, "-m", "kneeml.pipeline", "check")
        for times in (1, 10, 1):
            prepare_once(Path(scratch, str(times)), found[times])
    usual, large = (list(zip(*runs, strict=True)) for runs in (found[1], 2 * found[10]))
    row(f"Index, validate and preprocess {10 * len(cases):,} crops", large[0], usual[0], most=11)
    row("Its memory", large[1], usual[1], most=1.5, unit="GB")
