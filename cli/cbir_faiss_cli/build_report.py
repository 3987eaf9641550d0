"""Telling what a build did."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from typer import Exit

from cbir_faiss import BuildReport
from cbir_faiss.images.names import is_raw_name
from cbir_faiss_cli.output import say, show, show_json

LISTED = 20


def tell(report: BuildReport, location: str, as_json: bool, strict: bool) -> None:
    """Print the report. With `strict`, exit with 1 if any picture is not in the index."""
    for line in _remarks(report):
        say(line)
    if as_json:
        show_json(report.as_dict())
    else:
        show(f"{counted(report.total, 'image')} in {location}: {_summary(report)}.")
    if strict and (report.skipped or report.left_out):
        raise Exit(1)


def counted(number: int, noun: str) -> str:
    """Return "1 image" or "1,200 images"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(items: Sequence[str]) -> str:
    """List the first few items, and count the rest."""
    more = f" and {len(items) - LISTED:,} more" if len(items) > LISTED else ""
    return ", ".join(items[:LISTED]) + more


def _summary(report: BuildReport) -> str:
    counts = {
        "added": report.added,
        "updated": report.updated,
        "renamed": report.renamed,
        "removed": report.removed,
        "unchanged": report.unchanged,
        "with new metadata": report.metadata_changed,
        "skipped": len(report.skipped),
    }
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count) or "found none to add"


def _remarks(report: BuildReport) -> Iterator[str]:
    for path, reason in report.skipped:
        yield f"Skipped {path}: {reason}"
    if report.left_out:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in report.left_out.items())
        remedy = ' Camera RAW needs the "raw" extra.' if any(map(is_raw_name, report.left_out)) else ""
        pictures = counted(sum(report.left_out.values()), "picture")
        yield f"Left out {pictures} in formats that aren't read: {kinds}.{remedy}"
    if report.exclude:
        yield f"Excluded, until --clear-excludes: {some_of(report.exclude)}"
    if report.unmatched_metadata:
        yield f"Metadata that matches no image: {some_of(report.unmatched_metadata)}"
    if report.retained:
        yield f"Retained the metadata and vectors of {counted(report.retained, 'vanished file')}. purge discards them."
    if report.restored:
        yield f"Restored the retained metadata or vectors of {counted(report.restored, 'image')}."
    names_by_ids = defaultdict(list)
    for name, ids in report.missing.items():
        names_by_ids[tuple(ids)].append(name)
    for lacking, names in names_by_ids.items():
        yield f"No {', '.join(names)} for {counted(len(lacking), 'image')}: {some_of(lacking)}"
    if report.missing:
        yield "Searches by a descriptor miss the images that lack it. Repair their files, or add them again."
