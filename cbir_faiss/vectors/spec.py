"""What an index remembers of a descriptor, so that vectors made in two ways never meet."""

from functools import cached_property

from pydantic import JsonValue

from cbir_faiss.descriptors.base import Descriptor, Metric
from cbir_faiss.errors import InputError
from cbir_faiss.models import Model, parse

SUPPLIED = "vectors"
ENTRY_POINTS = "cbir_faiss.descriptors"


class Spec(Model):
    """Enough to compare stored vectors without the code that made them, and to find that code again."""

    type: str
    size: int
    metric: Metric
    pieces: int = 1
    version: int = 1
    options: dict[str, JsonValue] = {}

    @classmethod
    def of(cls, type_name: str, options: dict[str, JsonValue], context: str = "") -> "Spec":
        descriptor = parse(find_type(type_name), options, context).pinned()
        return cls(
            type=type_name,
            size=descriptor.size,
            metric=descriptor.metric,
            pieces=descriptor.pieces,
            version=descriptor.version,
            options=descriptor.model_dump(mode="json"),
        )

    @property
    def supplied(self) -> bool:
        """Whether callers give these vectors, so that no picture can."""
        return self.type == SUPPLIED

    @property
    def outdated(self) -> bool:
        return not self.supplied and find_type(self.type).version != self.version

    @cached_property
    def descriptor(self) -> Descriptor:
        if self.outdated:
            raise InputError(
                f'"{self.type}" has changed since this index was built. Run build again to bring it up to date.'
            )
        return parse(find_type(self.type), self.options)


def find_type(name: str) -> type[Descriptor]:
    """Return the built-in descriptor class of that name, or the one that a package registers."""
    # Imported here: a search by id or by features needs none of the descriptors' code.
    from cbir_faiss.descriptors.registry import TYPES

    if name in TYPES:
        return TYPES[name]
    from importlib.metadata import entry_points

    plugins = entry_points(group=ENTRY_POINTS)
    if name not in plugins.names:
        known = ", ".join(sorted({*TYPES, *plugins.names}))
        raise InputError(f'no descriptor type named "{name}". There are: {known}.')
    try:
        plugin = plugins[name].load()
    except Exception as error:
        raise InputError(f'the plug-in "{name}" ({plugins[name].value}) fails to load: {error}') from error
    if not (isinstance(plugin, type) and issubclass(plugin, Descriptor)):
        raise InputError(f'the plug-in "{name}" ({plugins[name].value}) is not a Descriptor class.')
    return plugin
