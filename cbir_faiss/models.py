"""What comes in. The command line, the Python API and the HTTP service share these models."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from numbers import Integral
from typing import Annotated, Any, Literal, Protocol, TypeAlias, TypeVar
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, JsonValue, Tag, ValidationError
from typing_extensions import TypedDict  # before Python 3.12, pydantic can't read the standard one

from cbir_faiss.errors import InputError, quoted

UNION_MEMBER = re.compile(r"<\w+>|(list\[)?constrained-float\]?")  # as pydantic names one in an error's location
MAX_COUNT = 2**31 - 1
NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
ISO_DATE = re.compile(r"\d{4}-(0[1-9]|1[0-2])(-(0[1-9]|[12]\d|3[01])([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?)?", re.ASCII)

Id: TypeAlias = str | int | UUID
OnProgress: TypeAlias = Callable[[int, int], None]
"""Takes how many items are done, and how many there are in all."""


def as_id(value: Id) -> str:
    """Return an id as the index stores it. Databases give them as integers and UUIDs too."""
    if isinstance(value, str):
        if not value.isascii():
            with suppress(UnicodeEncodeError):  # a file's name whose bytes aren't UTF-8 has them escaped in its id
                return value.encode(errors="surrogateescape").decode(errors="backslashreplace")
        return value
    if isinstance(value, bool) or not isinstance(value, Integral | UUID):
        raise InputError(f"an id is text, an integer or a UUID, not a {type(value).__name__}.")
    return str(value)


def _as_scalar(value: object) -> object:
    """Return a value from a database or from NumPy as the text or number that filters compare."""
    if isinstance(value, str) and "\0" in value:
        raise ValueError("a filter's text can't hold NUL")
    if isinstance(value, date | UUID):
        return value.isoformat() if isinstance(value, date) else str(value)
    if isinstance(value, Integral | Decimal) and not isinstance(value, bool):
        return int(value) if value % 1 == 0 else float(value)
    return value


def _as_bound(value: Any) -> float | str | None:
    value = _as_scalar(value)
    if value is None or (isinstance(value, str) and ISO_DATE.fullmatch(value)):
        return value and value.replace(" ", "T")
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    raise ValueError("a bound is a finite number such as 12.5, or a date with no time zone, such as 2024-06-01")


Share: TypeAlias = Annotated[float, Field(ge=0, le=1e12)]
Weight: TypeAlias = Annotated[Share | list[Share], Field(union_mode="left_to_right")]
Weights: TypeAlias = dict[str, Weight]
Name: TypeAlias = Annotated[str, Field(pattern=f"^{NAME}$")]
Text: TypeAlias = Annotated[str, Field(pattern=r"^[^\x00]*$")]
IdText: TypeAlias = Annotated[Text, BeforeValidator(as_id)]
Ids: TypeAlias = tuple[IdText, ...]
Metadata: TypeAlias = dict[str, JsonValue]
Feedback: TypeAlias = Literal["ridge", "fei", "fei-inverse"]
Offset: TypeAlias = Annotated[int, Field(ge=0, le=MAX_COUNT)]
Count: TypeAlias = Annotated[int, Field(ge=1, le=MAX_COUNT)]


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


def _kind_of_condition(value: object) -> str:
    if isinstance(value, dict):
        return "<tests>"
    return "<list>" if isinstance(value, list | tuple | set) else "<value>"


Scalar: TypeAlias = Annotated[bool | int | float | Text, BeforeValidator(_as_scalar)]
Bound: TypeAlias = Annotated[float | str | None, BeforeValidator(_as_bound)]
_One: TypeAlias = Annotated[Scalar, Tag("<value>")]
_AnyOf: TypeAlias = Annotated[list[Scalar], Field(max_length=10_000), Tag("<list>")]
Values: TypeAlias = Annotated[
    _One | _AnyOf,
    Discriminator(lambda value: _kind_of_condition(value).replace("tests", "value")),
]
Tests = TypedDict(
    "Tests", {"gte": Bound, "gt": Bound, "lte": Bound, "lt": Bound, "not": Values, "exists": bool}, total=False
)
Condition: TypeAlias = Annotated[_One | _AnyOf | Annotated[Tests, Tag("<tests>")], Discriminator(_kind_of_condition)]
Where: TypeAlias = Annotated[dict[Text, Condition], Field(max_length=64)]


class Stage(Model):
    """Keeps the best `k` of the stage before, by its own weights."""

    weights: Weights
    k: Count


class Preset(Model):
    """A named way to rank."""

    weights: Weights
    shortlist: tuple[Stage, ...] = ()


class Filter(Model):
    """Which images count."""

    where: Where | None = Field(None, description="Conditions on the metadata, which every image must meet.")


class Ranking(Filter):
    """How to order images."""

    preset: Text | None = Field(
        None, description="A named ranking. The default is `meaning` if the index has an embedding, or else `similar`."
    )
    weights: Weights | None = Field(
        None, description="Replaces the preset's weights. A list weights a descriptor's components."
    )
    shortlist: list[Stage] | None = Field(None, max_length=16, description="Replaces the preset's stages.")
    exact: bool = Field(False, description="Guarantee the true top k.")
    feedback: Feedback = Field("ridge", description="How to learn from marked images.")
    rerank: Literal["graph"] | None = Field(None, description="Reorder by the collection's neighborhoods.")


class Query(Ranking):
    """What to look for, besides an example image."""

    id: IdText | None = Field(None, description="Search from this stored image, and leave it out.")
    palette: Text | None = Field(None, description="Search for colors in shares, as in `#d22:3,navy:1`.")
    text: Text | None = Field(None, description="Search by words, alone or with an image, an id or a palette.")
    k: Count = Field(20, description="How many hits to return.")
    offset: Offset = Field(0, description="How many of the best hits to pass over.")
    exclude: Ids = Field((), max_length=10_000, description="Ids to leave out. Unknown ones are ignored.")
    group_by: Text | None = Field(None, description="Keep only the best hit for each value of this metadata key.")
    max_distance: float | None = Field(None, ge=0, description="Leave out hits that are farther than this.")
    relevant: Ids = Field((), max_length=1000, description="Ids marked as good results.")
    irrelevant: Ids = Field((), max_length=1000, description="Ids marked as bad results.")
    box: tuple[Offset, Offset, Count, Count] | None = Field(
        None, description="Use only this x, y, width, height of the upright image, in pixels."
    )
    ignore_background: bool = Field(False, description="Leave a plain background out of the image.")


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


def check_name(name: str) -> None:
    if not re.fullmatch(NAME, name):
        raise InputError(f"{quoted(name)} can't be a name: use up to 64 letters, digits, dots, dashes and underscores.")


def explain(error: HasFaults) -> str:
    """Return where the first fault is, what is wrong, and the value."""
    faults = error.errors()
    # A union fails once for each member. The member that matched deepest is the one that was meant.
    fault = max((each for each in faults if each["loc"][:2] == faults[0]["loc"][:2]), key=lambda each: len(each["loc"]))
    place = ".".join(quoted(step)[1:-1] for step in fault["loc"] if not UNION_MEMBER.fullmatch(str(step)))
    if fault["type"] == "extra_forbidden":
        return f"{place}: there is no such option."
    message = fault["msg"].removeprefix("Value error, ").removesuffix(".")
    given = "" if fault["type"] in ("missing", "json_invalid") else f" (got {repr(fault['input'])[:60]})"
    return f"{place}{': ' if place else ''}{message[0].lower()}{message[1:]}{given}."
