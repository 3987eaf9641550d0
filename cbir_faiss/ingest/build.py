"""The steps of a build. Whatever can be refused is checked before anything is written."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from cbir_faiss.backends.folder.store import Store
from cbir_faiss.backends.folder.writer import Writer
from cbir_faiss.errors import InputError, quoted
from cbir_faiss.images.walk import walk
from cbir_faiss.ingest.batches import Runner
from cbir_faiss.ingest.config import Choice
from cbir_faiss.ingest.ids import new_id
from cbir_faiss.ingest.refresh import Refresh
from cbir_faiss.ingest.report import BuildReport
from cbir_faiss.ingest.survey import Survey
from cbir_faiss.models import Metadata
from cbir_faiss.text import spellings


class Scope(NamedTuple):
    """Which files a build takes, and under which ids."""

    folder: Path
    prefix: str
    exclude: Sequence[str]
    clear_excludes: bool
    force: bool


def from_folder(scope: Scope, path: Path, choice: Choice, rows: Mapping[str, Metadata], runner: Runner) -> BuildReport:
    """Create or refresh the index at `path` from a folder. `rows` is metadata by id."""
    root, prefix = scope.folder.resolve(), scope.prefix.strip("/")
    if prefix:
        new_id(prefix)
    if root == path.resolve():
        raise InputError(f"the index can't go in {root} itself, which holds the photos. Give it its own folder.")
    prefix, exclude = _remembered(path, prefix)
    exclude = _globs(scope.exclude, [] if scope.clear_excludes else exclude)
    listing = walk(root, exclude)
    with building(path, choice) as writer:
        specs = choice.specs(writer.header.specs)
        survey = Survey(writer, root, prefix, exclude, listing)
        if not scope.force:
            survey.check_same_folder()
        report = Refresh(writer, survey, rows).run(specs, runner)
    report.left_out = dict(sorted(listing.left_out.items()))
    return report


def _remembered(path: Path, prefix: str) -> tuple[str, list[str]]:
    """Return the prefix as the index spells it, and the globs that its earlier builds passed over."""
    if not Store.exists(path):
        return prefix, []
    with closing(Store(path)) as store, store.snapshot() as snapshot:
        header = snapshot.cache.header
    prefix = next((each for each in spellings(prefix) if each in header.folders), prefix)
    return prefix, header.excluded(prefix)


def _globs(given: Sequence[str], remembered: list[str]) -> list[str]:
    globs = [given] if isinstance(given, str) else list(given)
    for glob in globs:
        if not isinstance(glob, str) or not glob.strip("/") or "\0" in glob:
            raise InputError(f'{quoted(glob)} is not a glob to exclude, such as "*.png" or "drafts/".')
    return list(dict.fromkeys(remembered + globs))


@contextmanager
def building(path: Path, choice: Choice) -> Iterator[Writer]:
    """Open or create the index for a build, and leave it ready for fast searches afterwards."""
    with closing(Store(path) if Store.exists(path) else Store.create(path, choice.specs({}))) as store:
        with store.transaction() as writer:
            yield writer
        store.maintain()
