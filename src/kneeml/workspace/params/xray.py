"""The `xray` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from kneeml.workspace.params.base import Augment, Int8, Name, Section, TestViews, Train
from kneeml.workspace.params.recipe import BaseRecipe, Range, Search, Space

GRADES = 5
PAPER_SPACE: Space = {
    "loss.epsilon": Range(low=0.05, high=0.3),
    "loss.alpha": Range(low=0.1, high=0.9),
    "exchange.candidates": Range(low=0, high=4),
}
Cuts = Annotated[list[Annotated[float, Field(gt=0, lt=1)]], Field(min_length=2, max_length=2)]


class Preprocess(Section):
    size: int = Field(224, ge=32, le=1024, description="pixels along each side of a crop")
    detector: Name | None = Field(None, description="one of `detectors`; null is the shipped one")
    align: bool = Field(False, description="centre, level and scale each crop by its anatomy")


class Network(Section):
    kind: Literal["vit", "cnn", "siamese"] = Field(
        "vit", description="or cnn or siamese, as baselines"
    )
    backbone: str = Field("vit_small_patch14_dinov2", description="as timm names it")
    stem: str | None = Field(None, description="a timm CNN whose features are the ViT's tokens")
    blocks: int | None = Field(None, ge=2, description="of a ViT on a stem; null is the backbone's")
    weights: str | None = Field(
        None,
        description="of the stem, or else the backbone: a Hugging Face repository or a folder; "
        "null trains from scratch",
    )
    positions: Literal["learned", "sinusoidal", "2d", "relative", "none"] = Field(
        "learned", description="or sinusoidal, 2d, relative, none"
    )
    key_regions: list[Annotated[int, Field(ge=1, le=9)]] = Field(
        [4, 6], min_length=1, description="of a 3 x 3 grid, numbered in reading order"
    )
    row_cuts: Cuts = Field([0.36, 0.77], description="of that grid, as shares of the height")
    column_cuts: Cuts = Field([0.375, 0.625], description="of that grid, as shares of the width")
    band: bool = Field(False, description="see only the middle row of that grid")
    normalise_energy: bool = Field(
        False, description="give each scale of detail one strength, and drop the finest"
    )
    shuffle: bool = Field(True, description="shuffle the positions of non-key tokens (SSPE)")
    drop_positions: float = Field(0.0, ge=0, le=1, description="chance for each non-key token")
    context_tokens: int | None = Field(
        None, ge=0, description="non-key tokens to keep; null keeps all"
    )
    head: Literal["class", "class_and_key"] = Field(
        "class_and_key", description="class reads the class token; class_and_key adds key tokens"
    )
    severity: bool = Field(False, description="learn one score, and thresholds for each site")

    @field_validator("row_cuts", "column_cuts")
    @classmethod
    def _ascending(cls, cuts: list[float]) -> list[float]:
        if cuts[0] >= cuts[1]:
            raise ValueError("the first cut must be below the second")
        return cuts

    @field_validator("key_regions")
    @classmethod
    def _distinct(cls, regions: list[int]) -> list[int]:
        if len(set(regions)) < len(regions):
            raise ValueError("a region is listed twice")
        return regions


class Exchange(Section):
    candidates: int = Field(2, ge=0, le=16, description="N: knees to swap key regions with")
    sequences: int = Field(4, ge=1, le=4, description="sampled from each candidate's four")
    share: float = Field(1.0, gt=0, le=1, description="of the targets that take part")
    different_grades: bool = Field(False, description="draw candidates from other classes only")


class Loss(Section):
    hybrid: bool = Field(True, description="false is plain cross-entropy on every sequence")
    epsilon: float = Field(0.2, ge=0, lt=1, description="label smoothing of mixed sequences")
    alpha: float = Field(0.3, ge=0, le=1, description="weight of mixed sequences")
    beta: float | None = Field(None, gt=0, description="weight of full ones; null is 1 - alpha")
    spread: float = Field(
        0.0,
        ge=0,
        le=2,
        description="deviation, in classes, of a label over its neighbours; above 0, the median "
        "class is called",
    )
    consistency: float = Field(
        0.0, ge=0, description="weight of the disagreement between two views of each knee"
    )

    def full_weight(self) -> float:
        return 1 - self.alpha if self.beta is None else self.beta


class Distill(Section):
    teachers: list[str] = Field([], description="models whose mean answer is learnt")
    weight: float = Field(0.7, gt=0, le=1, description="of that answer; the label has the rest")


class FilmAugment(Augment):
    mirror: float = Field(0.0, ge=0, le=0.5, description="chance of swapping left and right")
    aspect: float = Field(0.0, ge=0, le=0.7, description="largest log of a stretch in height")
    strips: float = Field(0.0, ge=0, le=1, description="chance of losing the top and the bottom")
    sharpness: float = Field(0.0, ge=0, le=1, description="blurring and sharpening")
    tone: float = Field(0.0, ge=0, le=2, description="bends of the grey scale, and shading")
    noise: float = Field(0.0, ge=0, le=0.2, description="largest deviation, as a share of white")
    compression: float = Field(0.0, ge=0, le=1, description="chance of JPEG's artefacts")


class Recipe(BaseRecipe):
    """All that decides what training learns from a given set of crops."""

    all_grades: bool = Field(False, description="also learn from grades in none of the classes")
    network: Network = Network()
    exchange: Exchange = Exchange()
    loss: Loss = Loss()
    distill: Distill = Distill()
    augment: FilmAugment = FilmAugment()
    train: Train = Train()

    @model_validator(mode="after")
    def _exchange_has_two_regions(self) -> Self:
        if self.exchange.candidates and len(self.network.key_regions) != 2:
            raise ValueError(
                "exchange needs exactly two network.key_regions; "
                "list two, or set exchange.candidates to 0"
            )
        if self.network.kind != "vit" and self.exchange.candidates:
            raise ValueError("only a ViT exchanges patches; set exchange.candidates to 0")
        if self.network.kind == "siamese" and len(self.network.key_regions) != 2:
            raise ValueError("the Siamese CNN needs exactly two network.key_regions")
        if self.network.blocks and not self.network.stem:
            raise ValueError("network.blocks is for a ViT on a stem; name one, or set it to null")
        if self.network.band and not set(self.network.key_regions) <= {4, 5, 6}:
            raise ValueError("network.band holds only the key regions 4, 5 and 6; set it to false")
        return self

    def value(self, path: str) -> Any:
        return self.loss.full_weight() if path == "loss.beta" else super().value(path)

    def passes_per_case(self) -> float:
        # A stem does nearly all the work, and sees each knee once however many sequences follow.
        count, drawn = 0 if self.network.stem else self.exchange.candidates, self.exchange.sequences
        # The untouched target is one of each candidate's four, and is passed once at most.
        sequences = 0.75 * count * drawn + 1 - (1 - drawn / 4) ** count or 1
        return (1 + self.exchange.share * (sequences - 1)) * (2 if self.loss.consistency else 1)

    def teachers(self) -> list[str]:
        return self.distill.teachers

    def learns_every_label(self) -> bool:
        return self.all_grades

    def is_ordinal(self) -> bool:
        return self.loss.spread > 0


class XraySearch(Search):
    space: Space = Field(PAPER_SPACE, description="by recipe key: a range, or a list of choices")


class Detector(Section):
    weights: str | None = Field(None, description="a YOLO .pt file; null trains from scratch")
    size: int = Field(224, ge=96, le=1280, multiple_of=32, description="pixels along each side")
    epochs: int = Field(200, ge=1, description="the last one is kept")
    seed: int = Field(0, ge=0, lt=2**32, description="of its weights and augmentation")


class Xray(Section):
    preprocess: Preprocess = Preprocess()
    recipe: Recipe = Recipe()
    search: XraySearch = XraySearch()
    test_views: TestViews = 1
    int8: Int8 = True
    detector: Detector = Field(Detector(), description="how each of `detectors` is trained")

    @model_validator(mode="after")
    def _space_fits_recipe(self) -> Self:
        self.search.check_against(self.recipe)
        return self
