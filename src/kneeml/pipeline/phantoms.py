"""Drawing phantoms into a workspace."""

from collections.abc import Callable
from pathlib import Path

from kneeml.data.phantoms import crops, exams, hard_exams, oai
from kneeml.data.readers.source import PHANTOM_MARK
from kneeml.data.tasks import TASKS, task_named
from kneeml.errors import KneemlError
from kneeml.pipeline import copying, params_entries
from kneeml.workspace import DATA, Workspace
from kneeml.workspace.key import require_key
from kneeml.workspace.params.schema import Dataset, Selection

PHANTOM_TEXT = "kneeml drew these images. They show no real knees. This file marks them as such.\n"


def add_phantoms(
    workspace: Workspace, seed: int = 0, films: bool = False, hard: bool = False
) -> list[str]:
    require_key(workspace)
    lines = []
    for task in TASKS:
        if real := params_entries.real_data(workspace, task):
            lines.append(f"No {task} phantoms: {real[0]} is real data, and the two never mix.")
            continue
        name, text = f"{task}-phantoms", f"{PHANTOM_TEXT}Seed: {seed}\n"
        draw: Callable[[Path, int], object] = exams.write_phantoms
        if task == "xray" and films:
            draw, text = oai.write_download, f"{text}Films\n"
        elif task == "xray":
            draw = crops.write_phantoms
        elif hard:
            draw, text = hard_exams.write_phantoms, f"{text}Hard\n"
        folder = workspace.root / DATA / name
        if folder.exists() and not (folder / PHANTOM_MARK).exists():
            raise KneemlError(f"{folder} exists and holds no phantoms. Move it away.")
        if not folder.exists() or (folder / PHANTOM_MARK).read_text() != text:
            with copying.scratch_folder(workspace) as scratch:
                draw(drawn := scratch / "drawn", seed)
                (drawn / PHANTOM_MARK).write_text(text)
                plan = copying.plan_folder(drawn)
                lines += copying.carry_out(plan, folder, scratch, replace=True)
        source = task_named(task).reader.read_source(folder, Selection())
        assert source
        dataset = Dataset(task=task, path=(DATA / name).as_posix())
        lines.append(f"{name}: drawn with seed {seed}, in {folder}")
        model = params_entries.default_model(workspace, name, task, source, None, drawn=True)
        params_entries.enlist(workspace, name, dataset)
        lines += params_entries.enlist_model(workspace, *model)
    return lines
