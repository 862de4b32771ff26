"""Drawing phantoms into a workspace."""

from kneeml.data.source import PHANTOM_MARK
from kneeml.errors import KneemlError
from kneeml.params.schema import Dataset, Selection
from kneeml.paths import DATA
from kneeml.tasks import TASKS, task_module
from kneeml.workspace import copying, lists
from kneeml.xray.data.oai_phantom import write_download

PHANTOM_TEXT = "kneeml drew these images. They show no real knees. This file marks them as such.\n"


def add_phantoms(seed: int = 0, films: bool = False) -> list[str]:
    lines = []
    for task in TASKS:
        if real := lists.real_data(task):
            lines.append(f"No {task} phantoms: {real[0]} is real data, and the two never mix.")
            continue
        name, as_films = f"{task}-phantoms", films and task == "xray"
        draw = write_download if as_films else task_module(task, "data.phantom").write_phantoms
        folder, text = DATA / name, f"{PHANTOM_TEXT}Seed: {seed}\n" + "Films\n" * as_films
        if folder.exists() and not (folder / PHANTOM_MARK).exists():
            raise KneemlError(f"{folder} exists and holds no phantoms. Move it away.")
        if not folder.exists() or (folder / PHANTOM_MARK).read_text() != text:
            with copying.scratch_folder() as scratch:
                draw(drawn := scratch / "drawn", seed)
                (drawn / PHANTOM_MARK).write_text(text)
                plan = copying.plan_folder(drawn)
                lines += copying.carry_out(plan, folder, scratch, replace=True)
        source = task_module(task, "data.sources").read_source(folder, Selection())
        dataset = Dataset(task=task, path=folder.as_posix())
        lines.append(f"{name}: drawn with seed {seed}, in {folder}")
        lines += lists.enlist(name, dataset, *lists.default_model(task, name, None, source))
    return lines
