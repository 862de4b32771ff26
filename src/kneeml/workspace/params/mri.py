"""The `mri` section."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from kneeml.workspace.params.base import Augment, Int8, Name, Section, TestViews, Train
from kneeml.workspace.params.recipe import BaseRecipe, Range, Search, Space

SPACE: Space = {
    "train.learning_rate": Range(low=3e-5, high=1e-2, log=True),
    "augment.drop_view": Range(low=0.0, high=0.3),
}
OWN_ENCODERS = ("resnet10_3d", "vgg16_3d")
Fusion = Literal["weighted_concat", "concat", "weighted_mean", "mean", "max", "logistic"]


class Preprocess(Section):
    views: list[Name] = Field(
        ["axial", "coronal", "sagittal"], min_length=1, description="all of the data's, or a subset"
    )
    slices: int = Field(32, ge=4, le=128, description="each view is resampled to this many")
    size: int = Field(224, ge=32, le=512, description="pixels along each side of a slice")
    field_mm: float | None = Field(
        None, ge=40, le=250, description="side of the square around the knee to keep"
    )
    field: float = Field(1.0, ge=0.2, le=1, description="or else the central share of each slice")

    @field_validator("views")
    @classmethod
    def _distinct(cls, views: list[str]) -> list[str]:
        if len({*views, "study", "source"}) < len(views) + 2:
            raise ValueError("list each view once, and name none `study` or `source`")
        return views

    @model_validator(mode="after")
    def _one_field(self) -> Self:
        if self.field_mm and self.field != 1:
            raise ValueError("set either field_mm to null, or field to 1")
        return self


class Network(Section):
    encoder: str = Field("resnet10_3d", description="or vgg16_3d, or a 2D timm model over slices")
    weights: str | None = Field(
        None, description="of a timm model: a Hugging Face repository or a folder"
    )
    pooling: Literal["max", "attention"] = Field(
        "max", description="or attention, of a timm model's features over the slices"
    )
    width: int = Field(64, ge=4, multiple_of=4, description="a 3D encoder gives 8 times this")
    norm: Literal["batch", "group"] = Field("batch", description="or group, for small batches")
    fusion: Fusion = Field(
        "weighted_concat", description="or concat, weighted_mean, mean, max, logistic"
    )

    @model_validator(mode="after")
    def _weights_are_timms(self) -> Self:
        if self.weights and self.encoder in OWN_ENCODERS:
            raise ValueError(f"{self.encoder} trains from scratch; set weights to null")
        if self.pooling != "max" and self.encoder in OWN_ENCODERS:
            raise ValueError(f"{self.encoder} reads whole volumes; set pooling to max")
        return self


class ViewAugment(Augment):
    mirror: bool = Field(True, description="swap left and right in half of the exams")
    drop_view: float = Field(0.1, ge=0, lt=1, description="chance of each view, but never all")


class Recipe(BaseRecipe):
    """All that decides what training learns from a given set of volumes."""

    network: Network = Network()
    augment: ViewAugment = ViewAugment()
    train: Train = Train()


class MriSearch(Search):
    space: Space = Field(SPACE, description="by recipe key: a range, or a list of choices")


class Mri(Section):
    preprocess: Preprocess = Preprocess()
    recipe: Recipe = Recipe()
    search: MriSearch = MriSearch()
    test_views: TestViews = 1
    int8: Int8 = True

    @model_validator(mode="after")
    def _space_fits_recipe(self) -> Self:
        self.search.check_against(self.recipe)
        return self
