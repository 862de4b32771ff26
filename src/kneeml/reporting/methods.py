"""A draft of a paper's Methods, from the records of what ran."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import pandas as pd

from kneeml.data.cohort import knee_ids
from kneeml.data.exclusions import NOT_BLIND
from kneeml.data.manifest import About
from kneeml.data.readings import is_blind
from kneeml.evaluation.metrics import positive_name
from kneeml.registry.wording import architecture
from kneeml.reporting.cases import Part
from kneeml.reporting.curves import title_of
from kneeml.runtime.mri.field import DEEPEST, NOMINAL_FIELD
from kneeml.runtime.settings import Settings
from kneeml.training.record import RunRecord
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.schema import Model, Split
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


def data(
    abouts: Mapping[str, About],
    parts: Mapping[str, Part],
    left_out: Mapping[str, int],
    unit: str,
    split: Split,
) -> str:
    sources = " and ".join(f"{name} ({about.layout})" for name, about in abouts.items())
    drawn = " They are phantoms, which are drawn images." * any(a.phantom for a in abouts.values())
    cases = pd.concat([part.used for part in parts.values()])
    refused = sum(len(part.cases) for part in parts.values()) - len(cases)
    is_named = all(part.people for part in parts.values())
    sizes = [
        f"{len(part.used)} for {name.lower()} ({len(part.used) / len(cases):.0%}"
        + (f"; {part.people} people)" if is_named else ")")
        for name, part in parts.items()
    ]
    sentences = [
        f"The {unit} came from {sources}.{drawn} Of the files and cases that were listed, "
        f"{sum(left_out.values())} were left out, and preprocessing refused {refused}. That left "
        f"{', '.join(sizes)}.",
        *_people(cases, sum(part.nameless for part in parts.values())),
        f"Any split that the data gave was kept. One that they lacked was drawn at random (seed "
        f"{split.seed}), and amended only if a split then lacked a class or had too few cases.",
        *_labels(parts, left_out),
        "Nothing was imputed.",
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


def _labels(parts: Mapping[str, Part], left_out: Mapping[str, int]) -> list[str]:
    """Only what the data state. A label that is not marked may or may not be blind."""
    sentences = []
    if "another reading" in left_out:
        sentences.append(
            "Where several readers graded a case, its label was their consensus reading, or else "
            "the median of the blind readings."
        )
    learnt = sum(int((~is_blind(part.used)).sum()) for part in parts.values())
    if learnt or NOT_BLIND in left_out:
        sentences.append(
            f"Labels marked as given with a model's answer in view served only for training: "
            f"{learnt} were learnt from, and {left_out.get(NOT_BLIND, 0)} were left out."
        )
    return sentences


def preprocessing(section: Xray | Mri) -> str:
    if isinstance(section, Mri):
        mri = section.preprocess
        field = f"the central {mri.field:.0%} of its field"
        if mri.field_mm:
            field = (
                f"{mri.field_mm:g} mm around the knee (taking a slice of unknown spacing as "
                f"{NOMINAL_FIELD:g} mm across) and at most {DEEPEST:g} mm of depth"
            )
        return (
            "Views whose files state their geometry were turned to the usual display orientation, "
            f"and NPY arrays were taken as they were. Each view was cut to {field}, resampled to "
            f"{mri.slices} slices of {mri.size} x {mri.size} pixels, and stretched from its 1st to "
            "its 99th percentile."
        )
    size, whose = section.preprocess.size, "our own" if section.preprocess.detector else "kneeml's"
    aligned = "centred, levelled and scaled by its anatomy, " * section.preprocess.align
    return (
        f"Crops of one knee were used as they were, and on any whole film {whose} YOLO detector "
        f"found the knees. Each knee was {aligned}resized to {size} x {size} pixels and stretched "
        "from its 1st to its 99th percentile. Negatives were inverted, and left knees were "
        "mirrored."
    )


def network(section: Xray | Mri, record: RunRecord, parameters: int, seen: int) -> str:
    """`seen` counts the cases that were left out since a start or a teacher knew them."""
    recipe, parents = section.recipe, []
    if start := record.tags.get("start_from"):
        # The recipe's own weights were never loaded.
        begun = recipe.network.model_copy(update={"weights": f"those of kneeml model {start}"})
        section = section.model_copy(
            update={"recipe": recipe.model_copy(update={"network": begun})}
        )
        parents.append(
            f"Training began from the model {record.params.get('model.start_from', start)}, which "
            "had learnt from labelled cases before."
        )
    if isinstance(section, Xray) and "teachers" in record.tags:
        parents.append(
            f"It was distilled from {record.tags['teachers']}, whose mean probabilities had "
            f"{section.recipe.distill.weight:.0%} of the loss, and the labels the rest."
        )
    if parents:
        parents.append(
            "Cases whose image or patient any such model was known to have learnt from were left "
            f"out of validation and testing; there were {seen}."
        )
    size = f"It had {parameters / 1e6:.3g} million parameters."
    return " ".join([architecture(section), size, *parents])


def training(
    section: Xray | Mri, model: Model, record: RunRecord, search: Mapping[str, Any], others: int
) -> str:
    """`others` counts the training cases whose label is in no class."""
    recipe, train = section.recipe, section.recipe.train
    ranks = int(record.params.get("scale.devices", 1)) * int(record.params.get("scale.nodes", 1))
    epochs = len(record.history)
    sentences = [
        f"It was trained with {'AdamW' if train.optimizer == 'adamw' else 'Adam'} on a "
        f"cross-entropy loss for {epochs} epoch{'' if epochs == 1 else 's'}, in batches of "
        f"{train.batch_size * train.accumulate * ranks}, with seed {train.seed}. The learning rate "
        f"peaked at {train.learning_rate:.3g}, on a {train.schedule} schedule after a warm-up of "
        f"{train.warmup:.0%}, and the weight decay was {train.weight_decay:g}."
    ]
    if train.clip:
        sentences.append(f"Gradients were clipped to a norm of {train.clip:g}.")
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
    if model.shares:
        shares = " and ".join(f"{name} {share:g}" for name, share in model.shares.items())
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
    if model.also:
        share = "their mean loss was added" if model.task == "xray" else "all had equal weight"
        sentences.append(
            f"It learnt {', '.join(model.also)} too, each with its own head and from the cases "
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
    classes, calibration = settings.target.class_names, settings.target.calibration
    call = f"The {'median' if calibration.median else 'likeliest'} class was called."
    if calibration.threshold is not None:
        call = (
            f"The threshold on the probability of {classes[1]}, {calibration.threshold:.3f}, "
            "was that class's share of the validation data."
        )
    views = f" Each answer was the mean of {settings.test_views} shifted copies of the image."
    return (
        f"Probabilities were calibrated on the validation data by Platt's method. {call}"
        f"{views * (settings.test_views > 1)} The test split was scored from the original files by "
        f"the packaged model, in {settings.precision}."
    )


def statistics(tested: Part, classes: list[str]) -> str:
    grouping = "with a patient's cases together"
    if not tested.people:
        grouping = "taking cases as independent"
        if tested.nameless < len(tested.used):
            grouping = "taking cases as independent unless they shared an id"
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
            "Sensitivity, specificity, predictive values, the Brier score and the calibration "
            f"slope and intercept are for {positive_name(classes)}. The mean AUC is that of each "
            "class against the rest, and calibration error is that of the likeliest class."
        )
    sentences.append(
        "Predictive values at other prevalences follow from Bayes' rule, with MOVER intervals for "
        "the likelihood ratios. The calibration slope and intercept come from logistic regression, "
        "with sandwich errors that group the cases alike. Calibration error uses ten bins of equal "
        "size, and its interval inverts a simulated test."
    )
    return " ".join(sentences)


def software(record: RunRecord) -> str:
    used = record.tags.get("software", f"kneeml {record.tags.get('kneeml', '')}")
    return (
        f"Training used {used} (device and precision: {record.tags['hardware']}). Scoring used "
        f"ONNX Runtime {version('onnxruntime')} and kneeml {version('kneeml')}."
    )
