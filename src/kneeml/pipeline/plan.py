"""What `dvc repro` will do with a data set, worked out before any long work."""

from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from kneeml.data.exclusions import left_out_lines
from kneeml.data.manifest import SPLITS, truth_of, used
from kneeml.data.splits import Needs, suits_the_gate
from kneeml.data.summary import nameless
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.pipeline import recipes
from kneeml.pipeline.indexing import index_dataset, needs_of
from kneeml.pipeline.params_entries import enlist_model, retire_phantoms
from kneeml.pipeline.params_file import write_values
from kneeml.registry.lookup import find_package
from kneeml.workspace import Workspace
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.schema import Model
from kneeml.workspace.params.xray import Network, Xray

MOST_DECODED = 500
"""A larger set's images are left for the index, unless its split is close to the gate's needs."""
FIXED_SECONDS = 150
"""For starting each stage, and for the export to ONNX."""
SECONDS_TO_PREPARE = {"crop": 0.02, "film": 0.5, "exam": 0.6}
SCORINGS = {"val": 2.5, "test": 1}
"""How often the stages after training pass each view of a case through the network."""


@dataclass(frozen=True)
class Plan:
    cases: pd.DataFrame
    needs: Needs
    notes: list[str]
    is_exact: bool

    @property
    def fault(self) -> str | None:
        splits = self.cases.groupby("person")["split"].nunique()
        if count := (splits > 1).sum():
            return f"the data puts {count} people in several splits"
        fault, count = self.needs.fault(self.cases["split"]), (~self.needs.can_judge).sum()
        if fault and count:
            fault += f"; {count} cases cannot judge it, being not blind or known to its start"
        return fault

    def count(self, split: str) -> int:
        return int(self.needs.counts(self.cases["split"] == split, split != "train").sum())


@dataclass
class Added:
    """What adding data has to tell."""

    lines: list[str]
    untrainable: str = ""
    """Why `dvc repro` has nothing to train, if so. The data is added all the same."""

    def tell(self) -> None:
        for line in self.lines:
            print(line, flush=True)
        if self.untrainable:
            raise KneemlError(self.untrainable)


def plan_training(
    workspace: Workspace, name: str, key: str, model: Model, choose_epochs: bool
) -> Added:
    """Choose a recipe for a real data set, and list the model if its split can pass the gate."""
    models, is_alone = workspace.params().models, model.datasets == [name]
    others = [other for k, other in models.items() if k != key and other.task == model.task]
    was_toy = recipes.replace_toy(workspace, model.task, name)
    # The epochs are the task's, so they stay while a model trains on other data.
    is_only_data = all(other.datasets == [name] for other in [model, *others])
    if choose_epochs and not was_toy and model.task == "xray" and is_only_data:
        write_values(workspace, {recipes.EPOCHS_KEY: recipes.epochs_for(workspace, name)})
    if was_toy or key not in models:
        model = recipes.with_start(model, workspace.params())
    if not is_alone:
        return Added(enlist_model(workspace, key, model))

    plan = _plan_split(workspace, name, key, model)
    if model.task == "xray" and not plan.fault:
        model = _without_rare_features(model, plan)
    listed = [] if plan.fault else enlist_model(workspace, key, model)
    lines = [*plan.notes, *listed, *retire_phantoms(workspace, model.task)]
    if not plan.fault:
        return Added(lines + _describe(workspace, key, plan))
    refusal = (
        f"{name} is added, but no model is planned on it, since none could pass the gate: "
        f"{plan.fault}. Add cases, or leave out a split that the data gives. With few cases, use "
        "`kneeml adapt`, or list this set beside another under a model's `datasets`."
    )
    # A small second site is added in order to be trained on with the first.
    left = workspace.params().models.values()
    has_other_use = any(other.task == model.task and other.datasets != [name] for other in left)
    return Added([*lines, refusal]) if has_other_use else Added(lines, untrainable=refusal)


def _without_rare_features(model: Model, plan: Plan) -> Model:
    """One that the gate cannot judge would keep the whole model from becoming champion."""
    kept, splits = [], plan.cases["split"]
    for target in model.targets()[1:]:
        truth = truth_of(plan.cases, target.name).where(plan.needs.truth >= 0, -1)
        needs = replace(plan.needs, classes=target.class_names, truth=truth)
        val, train = needs.counts(splits == "val"), needs.counts(splits == "train", False)
        if suits_the_gate(val, needs.min_cases) and (train > 0).sum() > 1:
            kept.append(target.name)
        else:
            plan.notes.append(
                f"{target.name} will not be learnt: too few knees have its grades, or too few "
                f"differ. From 0 to 3, training has {train.tolist()} and validation {val.tolist()}."
            )
    return model.model_copy(update={"also": kept})


def _plan_split(workspace: Workspace, name: str, key: str, model: Model) -> Plan:
    """It places people as the index will, and records nothing."""
    params = workspace.params()
    select, models = params.datasets[name].select, (params.models | {key: model}).values()

    def planned(decode: bool) -> Plan:
        indexed = index_dataset(workspace, name, models, decode)
        (needs,) = needs_of(workspace, [model], select)(cases := used(indexed.manifest))
        notes = [note for note in indexed.notes if note not in indexed.source.notes]
        known = indexed.source.cases["reason"]
        notes += left_out_lines(indexed.manifest[: len(known)][known.to_numpy() == ""])
        return Plan(cases, needs, notes if decode else [], decode)

    rough = planned(decode=False)
    ample = replace(rough, needs=replace(rough.needs, min_cases=2 * rough.needs.min_cases))
    return rough if len(rough.cases) > MOST_DECODED and not ample.fault else planned(decode=True)


def _describe(workspace: Workspace, name: str, plan: Plan) -> list[str]:
    from kneeml.doctor.presets import in_words  # These load torch.
    from kneeml.pipeline.training_data import section_from
    from kneeml.training.weights import Trained

    params = workspace.params()
    model, section = params.models[name], params.section_for(name)
    if model.start_from:
        with suppress(KneemlError):  # This pipeline may have yet to train it.
            trained = Trained.find(find_package(workspace, model.start_from))
            section = section_from(trained, params, name)
    network, unit = section.recipe.network, task_named(model.task).conventions.UNIT
    kind = network.backbone if isinstance(network, Network) else network.encoder
    if isinstance(network, Network):
        kind += f" on a {network.stem} stem" * bool(network.stem and network.kind == "vit")
        kind += ", over the joint's band" * network.band
    taught = " and ".join(section.recipe.teachers())
    start = model.start_from or network.weights or "random weights"
    device, seconds = _estimate(section, plan)
    sizes = [plan.count(split) for split in SPLITS]
    is_named = not nameless(plan.cases)
    about = "" if plan.is_exact or is_named else "about "
    by_person = ", by person" if is_named else ""
    search = f", after a search of {section.search.trials} trials" * bool(section.search.trials)
    return [
        f"Plan for {name}:",
        f"  Network  {kind}, from {start}, for {section.recipe.train.epochs} epochs{search}",
        *[f"  Teachers {taught}"] * bool(taught),
        f"  Classes  {', '.join(model.classes)}",
        *[f"  Also     {', '.join(model.also)}"] * bool(model.also),
        f"  Split    {about}{sizes[0]} {unit} to train, {sizes[1]} to validate and {sizes[2]} to "
        f"test{by_person}",
        f"  Gate     a validation AUC of {params.gate.min_auc:g} or more, and its other checks",
        f"  Time     roughly {in_words(seconds)} on this machine's {device}",
        # Without --force, DVC's dry run fails on hashing files that no stage has made yet.
        "Run `dvc repro` to carry it out. `dvc repro --dry --force` only lists its stages.",
    ]


def _estimate(section: Xray | Mri, plan: Plan) -> tuple[str, float]:
    """The device, and seconds: one step is timed, and the rest is reckoned."""
    from kneeml.doctor.samples import cases_for, objective_of
    from kneeml.training.hardware import training_device
    from kneeml.training.timing import time_step, work_in

    train, search, device = section.recipe.train, section.search, training_device()
    batch = train.batch_size if device == "cuda" else min(train.batch_size, 8)
    batch = min(batch, 2) if isinstance(section, Mri) and device == "cpu" else batch
    each = time_step(objective_of(section), *cases_for(section, batch), train) / batch

    is_train = plan.cases["split"] == "train"
    classes = plan.needs.counts(is_train, False)
    learnt = is_train.sum() if section.recipe.learns_every_label() else classes.sum()
    drawn = train.epoch_share * (classes.max() * len(classes) if train.oversample else learnt)
    one_pass = each / section.recipe.passes_per_case()
    epoch = one_pass * work_in(drawn * section.recipe.passes_per_case(), plan.count("val"), 1)
    searching = min(search.trials * search.epochs * epoch, 60 * search.minutes)
    scored = section.test_views * sum(times * plan.count(s) for s, times in SCORINGS.items())
    scoring = one_pass / 3 * (scored + learnt * len(section.recipe.teachers()))
    preparing = len(plan.cases) * SECONDS_TO_PREPARE[_kind_of_case(plan.cases)]
    seconds = FIXED_SECONDS + preparing + searching + epoch * train.epochs + scoring
    return "GPU" if device == "cuda" else "CPU", float(seconds)


def _kind_of_case(cases: pd.DataFrame) -> str:
    if "file_image" not in cases:
        return "exam"
    is_picture = cases["file_image"].str.contains(r"(?i)\.(?:png|jpe?g)$")
    return "crop" if is_picture.mean() > 0.5 else "film"
