"""The three embeddings, and their options."""

from collections.abc import Sequence
from functools import lru_cache
from typing import ClassVar, Self

from pydantic import Field

from cbir_faiss.descriptors.base import Descriptor, Metric, Vector
from cbir_faiss.descriptors.embedding import jobs
from cbir_faiss.descriptors.embedding.checkpoint import Checkpoint, pin
from cbir_faiss.descriptors.embedding.process import run_apart
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.errors import InputError

MAX_WORKING_SIZE = 1024
MAX_TEXT_LENGTH = 2000  # characters: far more than any model reads, and checked before one is loaded
WORKING_SIZE_HELP = "The long side to decode at. Where only `input_size` is given, it is 1.5 times that."
MODEL_HELP = "A name on the Hugging Face Hub, or a folder."


class Embedding(Descriptor):
    """The pooled output of an image model that transformers can load."""

    batch: ClassVar[int] = 32
    library: ClassVar[jobs.Library] = "transformers"
    aspect = "meaning"
    summary = "What the picture shows, as a pretrained network sees it."

    working_size: int = Field(384, ge=16, le=MAX_WORKING_SIZE, description=WORKING_SIZE_HELP)
    model: str = Field("facebook/dinov2-small", description=MODEL_HELP)
    revision: str | None = Field(None, description="The index records a commit, or a folder's digest.")
    input_size: int | None = Field(
        None, ge=32, le=1024, description="The side of the square that the network sees. By default, the model's own."
    )
    dimensions: int = Field(0, ge=0, description="Read from the model.")

    @property
    def size(self) -> int:
        return self.dimensions

    @property
    def metric(self) -> Metric:
        return "cosine"

    def pinned(self) -> Self:
        """Download the model if need be, check it, and return the descriptor with its revision and sizes fixed.

        Raises:
            InputError: The model can't be fetched or run, or it gives one picture different vectors.
            MissingExtraError: The `embed` extra isn't installed.
        """
        checkpoint = run_apart(pin, self.model, self.revision)
        input_size, dimensions = run_apart(jobs.examine, self.library, checkpoint, self.input_size)
        options = checkpoint._asdict() | {"input_size": input_size, "dimensions": dimensions}
        if "input_size" in self.model_fields_set and "working_size" not in self.model_fields_set:
            # Then the short side of a 3:2 photo still fills the network's square.
            options["working_size"] = min(input_size * 3 // 2, MAX_WORKING_SIZE)
        return self.model_copy(update=options)

    def describe(self, picture: Picture) -> Vector:
        return self.describe_many([picture])[0]

    def describe_many(self, pictures: Sequence[Picture]) -> Sequence[Vector]:
        images = [picture.rgb for picture in pictures]
        if self.input_size is not None:
            return list(run_apart(jobs.embed_images, self.library, self._checkpoint, images, self.input_size))
        if not self.dimensions:
            return self.pinned().describe_many(pictures)
        # Only 0.2.0 recorded a model without an input size. New vectors must match those that it stored.
        return list(run_apart(jobs.embed_center_crops, self._checkpoint, images))

    @property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self.model, self.revision)


class SmallEmbedding(Embedding):
    """The features of MobileNetV4's smallest network, which is quick enough for any CPU."""

    library: ClassVar[jobs.Library] = "mobilenet"
    summary = "What the picture shows, as a small, quick network sees it."

    working_size: int = Field(288, ge=16, le=MAX_WORKING_SIZE, description=WORKING_SIZE_HELP)
    model: str = Field("timm/mobilenetv4_conv_small.e2400_r224_in1k", description=MODEL_HELP)
    input_size: int = Field(192, ge=32, le=1024, description="The side of the square that the network sees.")


class TextEmbedding(Embedding):
    """The vectors of a model of images and text, such as SigLIP or CLIP, which words can search."""

    summary = "What the picture shows, as seen by a network that also reads words."

    model: str = Field("google/siglip-base-patch16-224", description=MODEL_HELP)

    def pinned(self) -> Self:
        descriptor = super().pinned()
        descriptor.describe_text("a photo")  # refuse a model that reads no text now, not after the build
        return descriptor

    def describe_text(self, text: str) -> Vector:
        """Return the vector to search with for the pictures that `text` describes.

        Raises:
            InputError: The text has no words that the model knows, or more than it can read.
        """
        if not text.strip():
            raise InputError("the text is empty: say in a few words what to find.")
        if len(text) > MAX_TEXT_LENGTH:
            raise InputError(f"the text has {len(text):,} characters: say in one sentence what to find.")
        return _text_vector(self._checkpoint, text).copy()


@lru_cache(256)  # paging, filters and feedback all repeat a text
def _text_vector(checkpoint: Checkpoint, text: str) -> Vector:
    return run_apart(jobs.embed_text, checkpoint, text)
