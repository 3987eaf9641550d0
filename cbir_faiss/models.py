"""What comes in. The command line, the Python API and the HTTP service share these models."""

import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Annotated, Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Discriminator, Field, JsonValue, Tag, ValidationError

from cbir_faiss.errors import InputError

KIND = re.compile(r"<\w+>|(list\[)?constrained-float\]?")  # how a fault's place names a union's members
MAX_COUNT = 2**31 - 1
NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"

Share: TypeAlias = Annotated[float, Field(ge=0, le=1e12)]
Weight: TypeAlias = Annotated[Share | list[Share], Field(union_mode="left_to_right")]
Weights: TypeAlias = dict[str, Weight]
Name: TypeAlias = Annotated[str, Field(pattern=f"^{NAME}$")]
Text: TypeAlias = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Id: TypeAlias = str | int | UUID
Scalar: TypeAlias = bool | int | float | Text
Metadata: TypeAlias = dict[str, JsonValue]
Feedback: TypeAlias = Literal["ridge", "fei", "fei-inverse"]
Offset: TypeAlias = Annotated[int, Field(ge=0, le=MAX_COUNT)]
Count: TypeAlias = Annotated[int, Field(ge=1, le=MAX_COUNT)]


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class Range(Model):
    """The numbers within every bound that is given."""

    gte: float | None = None
    gt: float | None = None
    lte: float | None = None
    lt: float | None = None


def _kind_of_condition(value: object) -> str:
    if isinstance(value, dict | Range):
        return "<range>"
    return "<list>" if isinstance(value, list | tuple | set) else "<value>"


Condition: TypeAlias = Annotated[
    Annotated[Scalar, Tag("<value>")]
    | Annotated[list[Scalar], Field(max_length=10_000), Tag("<list>")]
    | Annotated[Range, Tag("<range>")],
    Discriminator(_kind_of_condition),
]
Where: TypeAlias = dict[Text, Condition]


class Stage(Model):
    """Keeps the best `k` of the stage before, by its own weights."""

    weights: Weights
    k: Count


class Preset(Model):
    """A named way to rank."""

    weights: Weights
    shortlist: tuple[Stage, ...] = ()


class Ranking(Model):
    """How to order images."""

    preset: Text | None = Field(None, description="A named ranking. The default is `similar`.")
    weights: Weights | None = Field(
        None, description="Replaces the preset's weights. A list weights a descriptor's components."
    )
    shortlist: list[Stage] | None = Field(None, max_length=16, description="Replaces the preset's stages.")
    exact: bool = Field(False, description="Guarantee the true top k.")
    where: Where | None = Field(None, max_length=64, description="Conditions that all hits must meet.")
    feedback: Feedback = Field("ridge", description="How to learn from marked images.")
    rerank: Literal["graph"] | None = Field(None, description="Reorder by the collection's neighborhoods.")


class Query(Ranking):
    """What to look for, besides an example image."""

    id: Text | None = Field(None, description="Search from this stored image, and leave it out.")
    palette: Text | None = Field(None, description="Search for colors in shares, as in `#d22:3,navy:1`.")
    k: Count = Field(20, description="How many hits to return.")
    offset: Offset = Field(0, description="How many of the best hits to pass over.")
    relevant: tuple[Text, ...] = Field((), max_length=1000, description="Ids marked as good results.")
    irrelevant: tuple[Text, ...] = Field((), max_length=1000, description="Ids marked as bad results.")
    box: tuple[Offset, Offset, Count, Count] | None = Field(
        None, description="Use only this x, y, width, height of the upright image, in pixels."
    )
    ignore_background: bool = Field(False, description="Leave a plain background out of the image.")


class QueryOptions(TypedDict, total=False):
    """The fields of `Query` as keyword arguments, for editors and type checkers."""

    id: str | None
    palette: str | None
    k: int
    offset: int
    preset: str | None
    weights: Mapping[str, float | list[float]] | None
    shortlist: list[Stage] | list[dict[str, Any]] | None
    exact: bool
    where: Mapping[str, Any] | None
    relevant: list[str] | tuple[str, ...]
    irrelevant: list[str] | tuple[str, ...]
    feedback: Feedback
    rerank: Literal["graph"] | None
    box: tuple[int, int, int, int] | None
    ignore_background: bool


class Config(Model):
    """The descriptors of an index, as a TOML file gives them."""

    working_size: int | None = Field(None, description="The default for every descriptor below.")
    descriptors: dict[Name, dict[str, JsonValue]] = Field(
        min_length=1, description="Options by name. `type` defaults to the name."
    )


class HasFaults(Protocol):
    def errors(self) -> Sequence[Any]: ...


AnyModel = TypeVar("AnyModel", bound=BaseModel)


def parse(model: type[AnyModel], values: object, context: str = "") -> AnyModel:
    """Validate `values`, and report the first fault in one line."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(context + explain(error)) from None


def as_id(value: Id) -> str:
    """Return an id as the index stores it. Databases give them as integers and UUIDs too."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, Integral | UUID):
        raise InputError(f"an id is text, an integer or a UUID, not a {type(value).__name__}.")
    return str(value)


def check_name(name: str) -> None:
    if not re.fullmatch(NAME, name):
        raise InputError(f'"{name}" can\'t be a name: use up to 64 letters, digits, dots, dashes and underscores.')


def explain(error: HasFaults) -> str:
    """Return where the first fault is, what is wrong, and the value."""
    faults = error.errors()
    # Of the kinds that a value may be, the one that it got furthest into is the one that was meant.
    fault = max((each for each in faults if each["loc"][:2] == faults[0]["loc"][:2]), key=lambda each: len(each["loc"]))
    place = ".".join(str(step) for step in fault["loc"] if not KIND.fullmatch(str(step)))
    if fault["type"] == "extra_forbidden":
        return f"{place}: there is no such option."
    message = fault["msg"].removeprefix("Value error, ")
    given = "" if fault["type"] in ("missing", "json_invalid") else f" (got {repr(fault['input'])[:60]})"
    return f"{place}{': ' if place else ''}{message[0].lower()}{message[1:]}{given}."
