"""Choosing the descriptors that an index holds, by name or from a TOML file."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cbir_faiss.descriptors.presets import WEIGHTS
from cbir_faiss.errors import InputError
from cbir_faiss.ingest.arguments import ConfigSource
from cbir_faiss.models import Config, parse
from cbir_faiss.vectors.spec import Spec


class Choice(NamedTuple):
    """The descriptors that a caller asks for."""

    descriptors: Sequence[str] | None = None
    """Those of a new index, in place of the defaults. An existing index gains them."""
    also: Sequence[str] | None = None
    """Added to the defaults, to `descriptors`, or to what the index has."""
    config: ConfigSource | None = None
    """Lists all that the index holds."""

    def specs(self, held: Mapping[str, Spec]) -> dict[str, Spec]:
        """Return the descriptors that an index should have, given those that it holds now."""
        if self.config is None:
            return in_row_order(self._by_name(held))
        if self.descriptors is not None or self.also:
            raise InputError("give descriptors' names or a config, not both: a config lists all that the index holds.")
        # Supplied vectors can't be computed again, so no config drops them.
        supplied = {name: spec for name, spec in held.items() if spec.supplied}
        specs = _configured(self.config, held)
        if clash := sorted(specs.keys() & supplied):
            raise InputError(f'"{clash[0]}" names vectors that were added to this index. Choose another name.')
        return in_row_order(specs | supplied)

    def _by_name(self, held: Mapping[str, Spec]) -> dict[str, Spec]:
        names = _names(self.descriptors)
        if self.descriptors is None and not held:
            from cbir_faiss.descriptors.registry import DEFAULT_BUILD

            names = list(DEFAULT_BUILD)
        specs = {name: Spec.of(spec.type, spec.options) if spec.outdated else spec for name, spec in held.items()}
        specs |= {name: Spec.of(name, {}, f"{name}: ") for name in names + _names(self.also) if name not in held}
        if not specs:
            raise InputError("an index needs at least one descriptor.")
        return specs


def _names(names: Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def in_row_order(specs: Mapping[str, Spec]) -> dict[str, Spec]:
    """Put the default preset's histograms side by side, so that a search reads them in one piece."""
    order = sorted(specs, key=lambda name: (name not in WEIGHTS["similar"], specs[name].metric != "intersection"))
    return {name: specs[name] for name in order}


def _configured(source: ConfigSource, held: Mapping[str, Spec]) -> dict[str, Spec]:
    context = "config: "
    if isinstance(source, str | os.PathLike):
        context = f"{os.fspath(source)}: "
        try:
            source = tomllib.loads(Path(source).read_text("utf-8-sig"))
        except OSError as error:
            raise InputError(f"{context}{error.strerror}.") from error
        except UnicodeError as error:
            raise InputError(f"{context}a TOML file must be saved as UTF-8.") from error
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{context}not valid TOML: {error}.") from error
    config = parse(Config, source, context)
    specs = {}
    for name, options in config.descriptors.items():
        options = ({} if config.working_size is None else {"working_size": config.working_size}) | options
        specs[name] = Spec.of(str(options.pop("type", name)), options, f"{context}descriptors.{name}.")
        if name in held and _only_gained_options(held[name], specs[name], options):
            specs[name] = held[name]  # or an unchanged config would discard vectors after an upgrade
    return specs


def _only_gained_options(old: Spec, new: Spec, given: Mapping[str, object]) -> bool:
    """Tell whether the specs differ only by options that are newer than the index, and that the config doesn't set."""
    same_code = (old.type, old.version) == (new.type, new.version)
    return same_code and old.options.items() <= new.options.items() and given.keys() <= old.options.keys()
