"""Commands that make and look after an index."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from cbir_faiss import Index
from cbir_faiss_cli import options
from cbir_faiss_cli.output import progress, say, show, show_json, show_table

LISTED = 20


def build(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The pictures. They are only read.")],
    output: Annotated[str, Option("--output", "-o", metavar="INDEX", help="The index's own folder.")],
    descriptors: Annotated[str | None, Option(metavar="A,B", help="Descriptors to hold, or to add.")] = None,
    also: Annotated[str | None, Option(metavar="A,B", help="Descriptors to hold besides the others.")] = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="A TOML file of every descriptor to hold.")] = None,
    metadata: Annotated[Path | None, Option(metavar="FILE", help="CSV or JSON Lines, keyed by id.")] = None,
    prefix: Annotated[str, Option(metavar="NAME", help="Start these ids with NAME/, to share an index.")] = "",
    workers: Annotated[int | None, Option(metavar="N", help="Processes to use. Default: one a core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Use this Dask scheduler's workers.")] = None,
    force: Annotated[bool, Option("--force", help="Accept a folder that lacks most indexed images.")] = False,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 if any file was skipped.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Index a folder, or bring its index up to date.

    Example: cbir-faiss build photos -o photos.cbir
    """
    with progress("images") as update:
        index = Index.build(
            folder,
            output,
            descriptors=options.names(descriptors),
            also=options.names(also),
            config=config,
            metadata=metadata,
            prefix=prefix,
            force=force,
            workers=workers,
            scheduler=scheduler,
            progress=update,
        )
    index.close()
    report = index.report
    for path, reason in report.skipped:
        say(f"Skipped {path}: {reason}")
    if unmatched := report.unmatched_metadata:
        more = f" and {len(unmatched) - LISTED:,} more" if len(unmatched) > LISTED else ""
        say(f"Metadata that matches no image: {', '.join(unmatched[:LISTED])}{more}")
    if as_json:
        show_json(report.as_dict())
    else:
        counts = {name: count for name, count in vars(report).items() if isinstance(count, int) and name != "total"}
        counts["skipped"] = len(report.skipped)
        done = [
            f"{count:,} {name.replace('metadata_changed', 'with new metadata')}"
            for name, count in counts.items()
            if count
        ]
        show(f"{report.total:,} images in {output}: {', '.join(done) or 'found none to add'}.")
    if strict and report.skipped:
        raise Exit(1)


def info(location: options.Location, as_json: options.AsJson = False) -> None:
    """Show an index's size, descriptors and presets.

    Example: cbir-faiss info photos.cbir
    """
    with Index.open(location) as index:
        facts = index.info()
    if as_json:
        show_json(facts)
        return
    show(f"{facts['total']:,} images")
    show()
    columns = ("type", "size", "metric", "missing")
    show_table(
        ["descriptor", *columns, "options"],
        (
            [name, *(each[column] for column in columns), _pairs(each, without=(*columns, "version"))]
            for name, each in facts["descriptors"].items()
        ),
    )
    show()
    show_table(["preset", "ranking"], ([name, _describe(preset)] for name, preset in facts["presets"].items()))


def _pairs(values: dict[str, Any], without: tuple[str, ...] = ()) -> str:
    return " ".join(f"{key}={value}" for key, value in values.items() if key not in without)


def _describe(preset: dict[str, Any]) -> str:
    stages = [f"best {stage['k']} by {_pairs(stage['weights'])}" for stage in preset["shortlist"]]
    return ", then ".join([*stages, _pairs(preset["weights"])])


def verify(location: options.Folder) -> None:
    """Check an index for cut-off or altered files. Exit with 1 if it is damaged.

    Example: cbir-faiss verify photos.cbir
    """
    with Index.open(location) as index:
        found, total = index.verify(), len(index)
    for name in found.rebuilt:
        say(f"{name} was lost or damaged, and has been made again.")
    for id in found.damaged_ids:
        show(id)
    for problem in found.problems:
        say(f"Error: {location} is damaged: {problem}.")
    if found.damaged_ids:
        say("Remove the images listed above, then build or add them again.")
    if found.problems:
        raise Exit(1)
    show(f"{location} is sound: {total:,} images.")


def remove(
    location: options.Folder, ids: Annotated[list[str], Argument(metavar="ID", help="The images to remove.")]
) -> None:
    """Remove images from an index. Their files stay, so the next build finds them again.

    Example: cbir-faiss remove photos.cbir beach/100.jpg
    """
    with Index.open(location) as index:
        index.remove_many(ids)
        show(f"Removed {len(set(ids)):,}; {len(index):,} images are left.")


def add_vectors(
    location: options.Folder,
    name: Annotated[str, Argument(metavar="NAME", help="What queries will call them.")],
    vectors: Annotated[Path, Argument(metavar="FILE.npy", help="A 2-D array, with a row for each id.")],
    ids: Annotated[Path | None, Option(metavar="FILE", help="An id a line. Default: every id, sorted.")] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="cosine (the default), euclidean or intersection.")
    ] = None,
) -> None:
    """Store vectors that were computed elsewhere.

    Example: cbir-faiss add-vectors photos.cbir clip clip.npy --ids ids.txt
    """
    listed = None if ids is None else [id for id in ids.read_text("utf-8-sig", "replace").split("\n") if id]
    with Index.open(location) as index:
        index.add_vectors(name, vectors, listed, metric)  # type: ignore[arg-type]
        missing = index.info()["descriptors"][name]["missing"]
        show(f'{len(index) - missing:,} of {len(index):,} images have "{name}".')
