"""A draft of a paper's Methods, from the records of what ran. [Brackets] are for the author."""

import json
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from kneeml.core.counts import count_of
from kneeml.core.target import Target
from kneeml.data.cohort import knee_ids
from kneeml.data.exclusions import NOT_BLIND
from kneeml.data.manifest import About, column_of
from kneeml.data.readings import reference_rule
from kneeml.data.trained_on import TrainedOn
from kneeml.evaluation.metrics import positive_name
from kneeml.prediction.packages import STARTER, settings_of, stated_id
from kneeml.prediction.reference import Reference
from kneeml.registry.wording import architecture
from kneeml.reporting.cases import AGE, Part
from kneeml.reporting.curves import title_of
from kneeml.runtime.bundle import BUNDLE
from kneeml.runtime.mri.field import DEEPEST, NOMINAL_FIELD
from kneeml.runtime.settings import Settings
from kneeml.training.record import RunRecord
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.schema import Split
from kneeml.workspace.params.xray import Xray

AUGMENTATIONS = {
    "rotation": "rotation by up to {:g} degrees",
    "shift": "shifts of up to {:.1%}",
    "zoom": "zoom by up to {:.0%}",
    "intensity": "changes of brightness, contrast and gamma",
    "mirror": "mirroring",
    "aspect": "changes of proportion",
    "strips": "loss of the top and the bottom",
    "sharpness": "blurring and sharpening",
    "tone": "bends of the grey scale",
    "noise": "noise",
    "compression": "JPEG's artefacts",
    "drop_view": "dropping a view with a chance of {:.0%}",
}


def patients(parts: Mapping[str, Part], left_out: Mapping[str, int], unit: str) -> str:
    """It can quote the user's table, so it stays out of MLflow."""
    every = Part(pd.concat([part.cases for part in parts.values()], ignore_index=True))
    refusals, rows = every.reasons().to_dict(), every.demographics()

    def counted(reasons: Mapping[Any, int]) -> str:
        listed = "; ".join(f"{reason}: {count}" for reason, count in reasons.items())
        return f"{sum(reasons.values())} ({listed})" if reasons else "none"

    kept = f"{len(every.used)} {'exams' if unit == 'exams' else 'images of knees'}"
    age = f"The mean age in years, with its SD and range, was {rows.get(AGE)}."
    sentences = [
        "[Give the design, the setting and dates, who was eligible and how they were found, the "
        "ethics approval, and why the sample has this size.]",
        f"Of the {len(every.cases) + sum(left_out.values())} files and cases that were listed, "
        f"we left out {counted(left_out)}. The software's checks of each image refused "
        f"{counted(refusals)}. That left {kept}{every.whose}.",
        age if AGE in rows else "[Give the patients' ages.]",
        f"By sex, there were {rows['Sex']}." if "Sex" in rows else "[Give the patients' sex.]",
    ]
    if rows and not every.people:
        sentences.append("Each case that named no patient counts as one in these figures.")
    return " ".join([*sentences, "Nothing was imputed. [Give the scanners and the protocol.]"])


def reference_standard(
    target: Target, parts: Mapping[str, Part], left_out: Mapping[str, int]
) -> str:
    """Only what the data state. A label that is not marked may or may not be blind."""
    cases = pd.concat([part.used for part in parts.values()], ignore_index=True)
    label = "Kellgren-Lawrence (KL) grade" if target.name == "grade" else f"{target.name} label"
    sentences = [f"The reference standard was each case's {label}, as the data gave it."]
    if target.name == "grade" and not target.is_kl_scale:
        groups = (
            f"{name} (grade {' or '.join(map(str, grades))})"
            for name, grades in target.classes.items()
        )
        sentences.append(f"The classes were {', '.join(groups)}.")
    sentences += [
        reference_rule(cases, target.name) or "One reading of each case was used.",
        "[Say who the readers were, their experience, and the criteria that they used.]",
    ]
    marks = column_of(cases, "extra_blind").fillna("")
    if marked := int((marks == "yes").sum()):
        sentences.append(
            f"{count_of(marked, 'labels', 'were')} marked as given blind to the model's answer."
        )
    if unmarked := int((marks == "").sum()):
        sentences.append(
            f"For {count_of(unmarked, 'labels')} the data did not say whether the reader had seen "
            "the model's answer, and the reading was taken as blind. [Confirm that it was.]"
        )
    if learnt := int((marks == "no").sum()):
        sentences.append(
            f"{count_of(learnt, 'labels')} given with a model's answer in view served only for "
            "training."
        )
    if NOT_BLIND in left_out:
        labels = count_of(left_out[NOT_BLIND], "labels", "were")
        sentences.append(f"{labels} not blind, and so left out.")
    return " ".join([*sentences, "[Say whether the readers had clinical information.]"])


def splits(abouts: Mapping[str, About], parts: Mapping[str, Part], unit: str, split: Split) -> str:
    sources = " and ".join(f"{name} ({about.layout})" for name, about in abouts.items())
    drawn = " They are phantoms, which are drawn images." * any(a.phantom for a in abouts.values())
    cases = pd.concat([part.used for part in parts.values()])
    is_named = all(part.people for part in parts.values())
    sizes = [
        f"{len(part.used)} for {name.lower()} ({len(part.used) / len(cases):.0%}"
        + (f"; {count_of(part.people or 0, 'people')})" if is_named else ")")
        for name, part in parts.items()
    ]
    sentences = [
        f"The {unit} came from {sources}.{drawn} There were {', '.join(sizes)}.",
        *_people(cases, sum(part.nameless for part in parts.values())),
        f"Any split that the data gave was kept. One that they lacked was drawn at random (seed "
        f"{split.seed}), and amended only if a split then lacked a class or had too few cases.",
    ]
    return " ".join(sentences)


def _people(cases: pd.DataFrame, nameless: int) -> list[str]:
    if nameless == len(cases):
        return [
            "No case named its patient, so the data were split by case, and one patient may be in "
            "several splits."
        ]
    sentences = [
        "Patients were identified by the id in the data's table or file names, or else by that in "
        "the DICOM header."
    ]
    if "dataset" in cases and cases["dataset"].nunique() > 1:
        apart = sorted(set(cases.loc[cases["own_ids"] != "", "dataset"]))
        if len(sharing := sorted(set(cases["dataset"]) - set(apart))) > 1:
            sentences.append(f"The same id in {' and '.join(sharing)} was taken as one patient.")
        sentences += [
            f"The ids in {name} were not matched with other data sets'." for name in apart
        ]
    if nameless:
        sentences.append(
            f"All cases with one id went into one split. But {nameless} of the {len(cases)} cases "
            "had no id, and each was placed by itself, so one patient may be in several splits."
        )
    else:
        sentences.append(
            "The data were split by person, so nobody so identified was in two splits."
        )
    if knee_ids(cases).duplicated().any():
        sentences.append("Some knees were imaged more than once, and each image counts here.")
    return sentences


def preprocessing(settings: Settings) -> str:
    stated, size = settings.preprocess, settings.preprocess.get("size")
    if settings.task == "mri":
        field = f"the central {stated.get('field', 1):.0%} of its field"
        if stated.get("field_mm"):
            field = (
                f"{stated['field_mm']:g} mm around the knee (taking a slice of unknown spacing as "
                f"{NOMINAL_FIELD:g} mm across) and at most {DEEPEST:g} mm of depth"
            )
        return (
            "Views whose files state their geometry were turned to the usual display orientation, "
            f"and NPY arrays were taken as they were. Each view was cut to {field}, resampled to "
            f"{stated['slices']} slices of {size} x {size} pixels, and stretched from its 1st to "
            "its 99th percentile."
        )
    whose = "a locally trained" if stated.get("detector") else "kneeml's"
    aligned = "centred, levelled and scaled by its anatomy, " * bool(stated.get("align"))
    screened = " In scoring, a further network refused other joints and replaced knees."
    return (
        f"Unless an image was a crop of one knee or came with a box, {whose} YOLO detector found "
        f"its knees. Each knee was {aligned}resized to {size} x {size} pixels and stretched from "
        "its 1st to its 99th percentile. Negatives were inverted, and left knees were mirrored."
        + screened
        * bool(stated.get("screens"))
    )


def network(section: Xray | Mri, record: RunRecord) -> str:
    if "adapted_from" in record.tags:  # It has its parent's recipe, but not its parent's history.
        return architecture(section, record.tags)
    parents, start = [], record.tags.get("start_from")
    if (named := record.params.get("model.start_from", "null")) != "null" or start:
        # The starter's record keeps no ids of its parents, whose names mean nothing to a user.
        model = f"the model {named}" if start and named != "null" else "an earlier model"
        parents.append(f"Training began from {model}, which had learnt from labelled cases before.")
    if isinstance(section, Xray) and section.recipe.distill.teachers:
        teachers = record.tags.get("teachers", "earlier models")
        parents.append(
            f"It was distilled from {teachers}, whose mean probabilities had "
            f"{section.recipe.distill.weight:.0%} of the loss, and the labels the rest."
        )
    return " ".join([architecture(section, record.tags), *parents])


def finished_model(name: str, package: Path) -> dict[str, str]:
    """Paragraphs on a model that was made before this study, from what its package records."""
    settings, record = settings_of(package), _record_of(package)
    section = record.checked_section(settings.task) if record and record.section else None
    sentences = [f"The model was {name} (id {stated_id(package)})."]
    if len(settings.networks) > 1:
        sentences.append(f"It averaged the logits of {len(settings.networks)} networks.")
    sentences.append(network(section, record) if record and section else "[Describe its network.]")
    learnt = [_training_data(package)]
    if record and "adapted_from" in record.tags:
        learnt.append(
            f"It had been adapted from {record.tags['adapted_from']} on "
            f"{len(Reference.load(package).held_out)} local cases, and what was chosen was "
            f"{record.params['adapt.way']}. [Cite that model's training, and what it began from.]"
        )
    elif record and section and "model.classes" in record.params:
        if record.params.get("model.start_from", "null") != "null":
            learnt.append("What follows is about its last training alone.")
        learnt.append(training(section, record))
    else:
        learnt.append("[Describe its training.]")
    return {"Model": " ".join(sentences), "Its training": " ".join(learnt)}


def _record_of(package: Path) -> RunRecord | None:
    """From the outside in, since an adapted starter's bundle still holds the starter's."""
    beside = [package.parent] if package.name in ("package", "model") else []
    files = (folder / "run.json" for folder in (*beside, package, package / BUNDLE))
    return next((RunRecord.load(file) for file in files if file.exists()), None)


def _training_data(package: Path) -> str:
    settings, images = settings_of(package), TrainedOn.load(package).images
    unit = "images" if settings.task == "xray" else "exams"
    sentences = [
        f"With any earlier models that it came from, it had learnt from {len(images)} {unit}."
    ]
    if settings.phantom:
        sentences.append("They included phantoms, which are drawn images.")
    if images >= (public := TrainedOn.load(STARTER).images):
        sentences.append(
            "They included knee radiographs of the Osteoarthritis Initiative with that study's KL "
            "grades, as cropped by Chen (2018, doi:10.17632/56rmx5bjcr.1). [Cite any further "
            "sources on the starter's model card.]"
        )
    if images != public:
        sentences.append("[Describe the patients and labels of its own training data.]")
    return " ".join(sentences)


def training(
    section: Xray | Mri, record: RunRecord, search: Mapping[str, Any] | None = None, others: int = 0
) -> str:
    """`others` counts the training cases whose label is in no class."""
    recipe, train = section.recipe, section.recipe.train
    ranks = int(record.params.get("scale.devices", 1)) * int(record.params.get("scale.nodes", 1))
    epochs = len(record.history)
    sentences = [
        f"It was trained with {'AdamW' if train.optimizer == 'adamw' else 'Adam'} on a "
        f"cross-entropy loss for {count_of(epochs, 'epochs')}, in batches of "
        f"{train.batch_size * train.accumulate * ranks}, with seed {train.seed}. The learning rate "
        f"peaked at {train.learning_rate:.3g}, on a {train.schedule} schedule after a warm-up of "
        f"{train.warmup:.0%}, and the weight decay was {train.weight_decay:g}."
    ]
    if train.clip:
        sentences.append(f"Gradients were clipped to a norm of {train.clip:g}.")
    if train.ema_decay:
        sentences.append(
            "The weights that were validated and kept were an exponential moving average, with a "
            f"decay of {train.ema_decay:g} a step."
        )
    is_vit = isinstance(section, Xray) and section.recipe.network.kind == "vit"
    has_stem = is_vit and recipe.value("network.stem")
    if train.head_boost != 1:
        whose = "transformer's" if has_stem else "classifier's"
        sentences.append(f"The {whose} rate was {train.head_boost:g} times as high.")
    if is_vit and not has_stem and train.layer_decay != 1:
        sentences.append(
            f"Down the network, the rate fell by a factor of {train.layer_decay:g} a layer."
        )
    if train.epoch_share != 1:
        sentences.append(f"An epoch drew {train.epoch_share:.0%} of the cases.")
    if drawn := {k: v for k, v in record.params.items() if k.startswith("model.shares.")}:
        shares = " and ".join(f"{k.split('.', 2)[2]} {float(v):g}" for k, v in drawn.items())
        balanced = ", with equal classes within each" * train.oversample
        sentences.append(f"Cases were drawn with replacement, in the shares {shares}{balanced}.")
    elif train.oversample:
        sentences.append("Smaller classes were oversampled to the size of the largest.")
    if others:
        sentences.append(f"It also learnt from {others} more training knees, of the other grades.")
    if isinstance(section, Xray) and (spread := section.recipe.loss.spread):
        sentences.append(
            f"Each label was spread over its neighbours, with a deviation of {spread:g}."
        )
    if isinstance(section, Xray) and (weight := section.recipe.loss.consistency):
        sentences.append(
            "Each knee was augmented twice, and the earth mover's distance between the two answers "
            f"was added to the loss with a weight of {weight:g}."
        )
    amounts = recipe.augment.model_dump()
    if changes := [text.format(amounts[k]) for k, text in AUGMENTATIONS.items() if amounts.get(k)]:
        sentences.append(f"Images were augmented by {'; '.join(changes)}.")
    if search:
        scored_on = search.get("scored_on", "about a tenth of the training split")
        sentences.append(
            f"Optuna ran {len(search['trials'])} short trials, which were scored on {scored_on}. "
            f"{search['verdict']}"
        )
    elif "searched" in record.tags:
        sentences.append(f"A search with Optuna set {record.tags['searched']}.")
    if also := json.loads(record.params.get("model.also", "[]")):
        share = "their mean loss was added" if isinstance(section, Xray) else "all had equal weight"
        sentences.append(
            f"It learnt {', '.join(also)} too, each with its own head and from the cases "
            f"that had that label, and {share}."
        )
    return " ".join([*sentences, _kept(record)])


def _kept(record: RunRecord) -> str:
    figure = title_of(record)
    if not record.start:
        return f"Epoch {record.best_epoch} had the highest validation {figure}, and was kept."
    rule = f"a higher validation {figure} than the starting weights"
    if record.chosen_by != "auc":
        rule += ", or the same with a higher AUC over all cases"
    if record.best_epoch:
        return f"Epoch {record.best_epoch} was kept, as the best of those that gave {rule}."
    return (
        f"No epoch gave {rule}. So the starting weights were kept, and the final network learnt "
        "nothing from the training split."
    )


def answers(settings: Settings) -> str:
    """From probabilities to a call."""
    classes, calibration = settings.target.class_names, settings.target.calibration
    pick = "the median of its probabilities" if calibration.median else "the likeliest class"
    call = f"The model's answer was {pick}."
    if calibration.threshold is not None:
        call = (
            f"A case was called {classes[1]} if the probability of that was "
            f"{calibration.threshold:.3f} or more."
        )
    elif calibration.cut:
        call = (
            f"A case was called {classes[calibration.cut]} or worse if the probability of that was "
            f"{calibration.cut_threshold:.3f} or more. On that side, the answer was {pick}."
        )
    views = f" Each answer was the mean of {settings.test_views} shifted copies of the image."
    return call + views * (settings.test_views > 1)


def statistics(tested: Part, classes: list[str]) -> str:
    grouping = "with a patient's cases together"
    if not tested.people:
        grouping = "taking images as independent"
        if tested.nameless < len(tested.used):
            grouping = "taking images as independent unless they shared an id"
    sentences = [
        "Intervals are 95% Wilson score intervals, at the effective number of cases that a "
        f"jackknife gives, {grouping}."
    ]
    if not tested.people:
        sentences.append(
            f"As {tested.nameless} test cases named no patient, the intervals are too narrow if "
            "several are of one patient."
        )
    if len(classes) > 2:
        sentences.append(
            "There were two main endpoints. Over all classes, agreement was measured by "
            "Cohen's kappa with quadratic and with linear weights, and signed bias was the mean of "
            "the model's class less the label's, with a jackknife t interval. The mean AUC is that "
            "of each class against the rest, and calibration error is that of the likeliest class. "
            f"For {positive_name(classes)}, the score was the sum of those classes' probabilities, "
            "and a case was positive if it was called one of them."
        )
    sentences.append(
        "Predictive values at other prevalences follow from Bayes' rule, with intervals by the "
        "method of variance estimates recovery. Any calibration slope and intercept come from "
        "logistic regression, with robust standard errors. Calibration error uses ten bins of "
        "equal size, and its interval was found by simulation. Refused cases were left out, "
        "except where stated. Subgroups are descriptive, with no correction for their number."
    )
    return " ".join(sentences)


def software(settings: Settings, record: RunRecord | None = None) -> str:
    """`record` is of a training that was a part of this study."""
    precision = "8-bit integers, with close calls made again in " * (settings.precision == "int8")
    scoring = (
        f"Cases were scored from their original files, in {precision}32-bit floating point, with "
        f"kneeml {version('kneeml')}, ONNX Runtime {version('onnxruntime')} and Python "
        f"{platform.python_version()}. kneeml computed the statistics."
    )
    if not record:
        return scoring
    used = record.tags.get("software", f"kneeml {record.tags.get('kneeml', '')}")
    return f"Training used {used} (device and precision: {record.tags['hardware']}). {scoring}"
