"""A model in plain sentences, for its card and its report."""

from collections.abc import Mapping

from kneeml.core.target import OARSI_TITLES
from kneeml.runtime.settings import Settings
from kneeml.workspace.params.mri import OWN_ENCODERS, Mri
from kneeml.workspace.params.xray import Recipe, Xray

FINDINGS = {
    "acl": "a tear of the anterior cruciate ligament (ACL)",
    "meniscus": "a tear of a meniscus",
    "abnormal": "any abnormality",
}
FUSIONS = {
    "weighted_concat": "their features were weighted by a learnt score and concatenated",
    "concat": "their features were concatenated",
    "weighted_mean": "their probabilities were averaged with learnt weights",
    "mean": "their probabilities were averaged",
    "max": "the maximum of their features was taken",
    "logistic": "a logistic regression combined their probabilities",
}


def purpose(settings: Settings) -> str:
    """What it reads, and what it looks for."""
    classes = settings.target.class_names
    calls = f"{', '.join(classes[:-1])} or {classes[-1]}"
    if settings.task == "xray":
        features = ", ".join(OARSI_TITLES[target.name] for target in settings.targets[1:])
        oarsi = f" It also gives OARSI grades, from 0 (none) to 3 (severe), of: {features}."
        return (
            "This model reads frontal knee radiographs. It looks for osteoarthritis, and calls "
            f"each knee {calls} on the Kellgren-Lawrence (KL) scale, which runs from 0 (none) to "
            f"4 (severe).{oarsi if features else ''}"
        )
    finding = FINDINGS.get(settings.target.name, "the finding that its labels mark")
    further = " and ".join(FINDINGS[target.name] for target in settings.targets[1:])
    besides = f", besides looking for {further}" if further else ""
    return (
        f"This model reads knee MRI. It looks for {finding}, and calls each exam {calls}{besides}."
    )


def blind_spot(settings: Settings) -> str | None:
    known = {label for group in settings.target.classes.values() for label in group}
    if settings.target.name != "grade" or known == set(range(5)):
        return None
    text = (
        f"It knows only {settings.target.knows}, and calls every other knee one of its own classes."
    )
    if 1 not in known:
        text += (
            " Leaving out KL-1, the doubtful grade, flatters a model: those knees are the hardest "
            "to call, and a clinic sees many."
        )
    return text


def architecture(section: Xray | Mri, tags: Mapping[str, str]) -> str:
    """`tags` are its run's. A network that began from a model never loaded its recipe's weights."""
    network = section.recipe.network
    start = f"pretrained weights ({network.weights})" if network.weights else "random weights"
    if parent := tags.get("adapted_from") or tags.get("start_from"):
        start = f"pretrained weights from kneeml model {parent}"
    if isinstance(section, Mri):
        views, own = section.preprocess.views, section.recipe.network
        pooling = "attention" if own.pooling == "attention" else "a maximum"
        over = "" if own.encoder in OWN_ENCODERS else f", with {pooling} over its slices"
        return (
            f"One {own.encoder} encoder with {start} read each view ({', '.join(views)}){over}, "
            f"and {FUSIONS[own.fusion]}."
        )
    own_network = section.recipe.network
    blocks = f", with {own_network.blocks} blocks" if own_network.blocks else ""
    stem = f" on the features of a convolutional stem ({own_network.stem})" * bool(own_network.stem)
    kinds = {
        "siamese": "a small Siamese CNN over the two sides of the joint",
        "cnn": f"a convolutional one ({own_network.backbone}) with {start}",
        "vit": f"a vision transformer ({own_network.backbone}{blocks}){stem} with {start}",
    }
    sentences = [f"The network was {kinds[own_network.kind]}."]
    if own_network.band and own_network.kind != "siamese":
        top, bottom = own_network.row_cuts
        sentences.append(f"It saw only the band from {top:.0%} to {bottom:.0%} of the height.")
    if own_network.normalise_energy:
        sentences.append(
            "Each image was split into three scales of detail, which were given fixed strengths "
            "(energy normalisation)."
        )
    if own_network.severity:
        sentences.append(
            "Its classifier was one severity score with a threshold between each two classes (an "
            "adjacent-categories model), and in training each site had its own thresholds."
        )
    return " ".join(sentences + (_sspe(section.recipe) if own_network.kind == "vit" else []))


def _sspe(recipe: Recipe) -> list[str]:
    network, exchange, loss = recipe.network, recipe.exchange, recipe.loss
    regions = " and ".join(map(str, network.key_regions))
    rows, columns = (
        " and ".join(f"{c:.0%}" for c in cuts) for cuts in (network.row_cuts, network.column_cuts)
    )
    read = "the class token" + (" and the key regions' tokens" if network.head != "class" else "")
    said = [
        f"After Wang et al. (arXiv:2304.08364), regions {regions} of a 3 x 3 grid over the knee "
        f"were its key regions. The grid was cut at {rows} of the height and {columns} of the "
        f"width, and the classifier read {read}."
    ]
    if network.context_tokens is not None:
        said.append(f"It saw all of their patches, and {network.context_tokens} of the others.")
    if network.shuffle:
        said.append("In training, the positions of the other patches were shuffled (SSPE).")
    else:
        said.append("No positions were shuffled, so SSPE was off.")
    if not exchange.candidates:
        return [*said, "Key-patch exchange was off, and with it the hybrid loss."]
    said.append(
        f"{exchange.share:.0%} of the knees exchanged key regions with N = {exchange.candidates} "
        f"other knees each, and {exchange.sequences} of each pair's four sequences counted."
    )
    if not loss.hybrid:
        return [*said, "The hybrid loss was off."]
    return [
        *said,
        f"The hybrid loss had epsilon {loss.epsilon:.3g}, alpha {loss.alpha:.3g} and beta "
        f"{loss.full_weight():.3g}: it smoothed the labels of sequences that mix grades by "
        "epsilon, and weighted those by alpha and the others by beta.",
    ]
