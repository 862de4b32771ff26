"""Train a knee detector on a user's boxes, and log the run."""

from pathlib import Path
from tempfile import TemporaryDirectory

from kneeml.data.readers.xray.boxes import LAYOUTS, read_source
from kneeml.errors import KneemlError
from kneeml.files import replacing
from kneeml.registry.lineage import flatten, git_tags
from kneeml.registry.runs import log_scores, start_run
from kneeml.registry.store import open_store
from kneeml.runtime.hashing import hash_files
from kneeml.runtime.xray.detection import SHIPPED
from kneeml.training.detector.dataset import write_dataset
from kneeml.training.detector.examples import count_errors, read_examples
from kneeml.training.detector.yolo import train_detector
from kneeml.training.hardware import gpu_count
from kneeml.training.record import RunRecord
from kneeml.workspace import Workspace

HELD_OUT = 5
"""One film in this many is kept for measuring."""


def detector(workspace: Workspace, name: str) -> None:
    params = workspace.params()
    entry, recipe = params.detectors[name], params.xray.detector
    folder, output = workspace.root / entry.path, workspace.detector_file(name)
    source = read_source(folder, entry.select)
    if source is None or source.cases["file_image"].nunique() < HELD_OUT:
        raise KneemlError(f"{folder} needs {HELD_OUT} films or more with {LAYOUTS}. Add some.")
    boxes, as_shares = source.cases, source.layout == "YOLO boxes"
    held_out = boxes.groupby("file_image").ngroup() % HELD_OUT == 0
    gpu_count()  # ultralytics picks a card itself, and this hides one that runs no kernel.
    with TemporaryDirectory() as scratch:
        parts = [read_examples(boxes[held_out == kept], as_shares) for kept in (False, True)]
        data = write_dataset(Path(scratch), parts[0], parts[1], recipe.size)
        with replacing(output) as draft:
            history = train_detector(data, recipe, draft)

    store = open_store(workspace)
    tags = git_tags(workspace.root) | {"data_path": entry.path, "data_hash": hash_files(folder)}
    values = flatten({"detector": recipe.model_dump(), "model": {"dataset": name}})
    run_id = start_run(store, RunRecord("knee-detector", values, tags))
    for epoch, scores in enumerate(history, start=1):
        log_scores(store, run_id, epoch, scores)
    verdicts = []
    for prefix, title, path in [
        ("held_out", name, output),
        ("starter", "the shipped one", SHIPPED),
    ]:
        counts = count_errors(read_examples(boxes[held_out], as_shares), path)
        log_scores(store, run_id, 0, {f"{prefix}_{key}": n for key, n in counts.items()})
        verdicts.append(f"{title} missed {counts['missed']}, with {counts['false']} false boxes")
    print(f"Of {counts['knees']} held-out knees, {'; '.join(verdicts)}.")
    store.log_artifact(run_id, output)
    store.set_terminated(run_id)
