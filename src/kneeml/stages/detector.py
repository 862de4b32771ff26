"""Train a knee detector on a user's boxes, and log the run."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from kneeml.errors import KneemlError
from kneeml.exits import without_traceback
from kneeml.files import replacing
from kneeml.hashing import hash_files
from kneeml.params.load import load_params
from kneeml.paths import detector_file
from kneeml.registry.record import RunRecord, flatten, git_tags
from kneeml.registry.runs import log_scores, start_run
from kneeml.registry.store import open_store
from kneeml.xray.data.boxes import LAYOUTS, read_source
from kneeml.xray.detector.dataset import write_dataset
from kneeml.xray.detector.examples import count_errors, read_examples
from kneeml.xray.detector.yolo import train_detector
from kneeml.xray.inference.detection import STARTER

HELD_OUT = 5
"""One film in this many is kept for measuring."""


def detector(name: str) -> None:
    params = load_params()
    folder, recipe, output = params.detectors[name].path, params.xray.detector, detector_file(name)
    source = read_source(Path(folder), params.detectors[name].select)
    if source is None or source.cases["file_image"].nunique() < HELD_OUT:
        raise KneemlError(f"{folder} needs {HELD_OUT} films or more with {LAYOUTS}. Add some.")
    boxes, as_shares = source.cases, source.layout == "YOLO boxes"
    held_out = boxes.groupby("file_image").ngroup() % HELD_OUT == 0
    with TemporaryDirectory() as scratch:
        parts = [read_examples(boxes[held_out == kept], as_shares) for kept in (False, True)]
        data = write_dataset(Path(scratch), parts[0], parts[1], recipe.size)
        with replacing(output) as draft:
            history = train_detector(data, recipe, draft)

    client = open_store()
    tags = git_tags() | {"data_path": folder, "data_hash": hash_files(Path(folder))}
    values = flatten({"detector": recipe.model_dump(), "model": {"dataset": name}})
    run_id = start_run(client, RunRecord("knee-detector", values, tags))
    for epoch, scores in enumerate(history, start=1):
        log_scores(client, run_id, epoch, scores)
    for which, path in {name: output, "the starter": STARTER}.items():
        counts = count_errors(read_examples(boxes[held_out], as_shares), path)
        print(
            "Of {knees} held-out knees, {} missed {missed}, with {false} false boxes.".format(
                which, **counts
            )
        )
        prefix = "starter" if path == STARTER else "held_out"
        log_scores(client, run_id, 0, {f"{prefix}_{key}": n for key, n in counts.items()})
    client.log_artifact(run_id, output)
    client.set_terminated(run_id)


if __name__ == "__main__":
    with without_traceback():
        detector(sys.argv[1])
