"""Commands that make, change and look after an index."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from cbir_faiss import Index
from cbir_faiss.ingest.arguments import TIMEOUT
from cbir_faiss.text import composed
from cbir_faiss_cli import options
from cbir_faiss_cli.build_report import counted, some_of, tell
from cbir_faiss_cli.output import progress, say, show, show_json, show_table

NOT_OPTIONS = ("version", "summary", "aspect", "answers")  # among what `Index.info` says of a descriptor

Descriptors = Annotated[str | None, Option(metavar="A,B", help="Descriptors to hold in place of the defaults.")]
Also = Annotated[str | None, Option(metavar="A,B", help="Descriptors to hold besides the others.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML file of every descriptor to hold.")]
Lists = Annotated[
    list[str] | None, Option("--list", metavar="COLUMN", help="Read this column's cells as lists, as in red|sale.")
]
Workers = Annotated[int | None, Option(metavar="N", help="Processes to use. Default: one for each core.")]
Strict = Annotated[bool, Option("--strict", help="Exit with 1 if any picture was skipped or left out.")]


def build(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The pictures. They are only read.")],
    output: Annotated[str, Option("--output", "-o", metavar="INDEX", help="The index's own folder.")],
    descriptors: Descriptors = None,
    also: Also = None,
    config: Config = None,
    metadata: Annotated[Path | None, Option(metavar="FILE", help="CSV or JSON Lines, with an id column.")] = None,
    lists: Lists = None,
    prefix: Annotated[str, Option(metavar="NAME", help="Start these ids with NAME/, to share an index.")] = "",
    exclude: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Pass over these files or folders, in later builds too.")
    ] = None,
    clear_excludes: Annotated[bool, Option("--clear-excludes", help="Forget earlier builds' --exclude.")] = False,
    workers: Workers = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Use this Dask scheduler's workers.")] = None,
    force: Annotated[bool, Option("--force", help="Accept a folder that lacks most indexed images.")] = False,
    strict: Strict = False,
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
            lists=lists or (),
            prefix=prefix,
            exclude=exclude or (),
            clear_excludes=clear_excludes,
            force=force,
            workers=workers,
            scheduler=scheduler,
            progress=update,
        )
    index.close()
    tell(index.report, output, as_json, strict)


def add(
    location: options.Folder,
    manifest: Annotated[
        Path, Argument(metavar="MANIFEST", help="CSV or JSON Lines: id, image (a path or URL), and any metadata.")
    ],
    descriptors: Descriptors = None,
    also: Also = None,
    config: Config = None,
    lists: Lists = None,
    refetch: Annotated[bool, Option("--refetch", help="Read every image again, even at an unchanged URL.")] = False,
    timeout: Annotated[float, Option(metavar="SECONDS", help="The longest that one download may take.")] = TIMEOUT,
    workers: Workers = None,
    strict: Strict = False,
    as_json: options.AsJson = False,
) -> None:
    """Add the images that a file lists. It makes the index if need be. Run it again to resume.

    Example: cbir-faiss add catalog.cbir products.csv
    """
    with progress("images") as update:
        index = Index.from_manifest(
            manifest,
            location,
            descriptors=options.names(descriptors),
            also=options.names(also),
            config=config,
            lists=lists or (),
            refetch=refetch,
            timeout=timeout,
            workers=workers,
            progress=update,
        )
    index.close()
    tell(index.report, location, as_json, strict)


def update_metadata(
    location: options.Folder,
    file: Annotated[Path, Argument(metavar="FILE", help="CSV or JSON Lines, with an id column.")],
    lists: Lists = None,
    skip_unknown: Annotated[bool, Option("--skip-unknown", help="Pass over ids that the index lacks.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Change metadata from a file. Its columns are merged in one commit. An empty cell clears its key.

    Example: cbir-faiss update-metadata catalog.cbir prices.csv
    """
    from cbir_faiss.ingest.updates import read_metadata

    rows = read_metadata(file, lists or ())
    with Index.open(location) as index:
        found = index.update_metadata_many(rows, skip_unknown=skip_unknown)
    if unknown := [id for id in rows if id not in found]:
        say(f"Metadata that matches no image: {some_of(unknown)}")
    if as_json:
        show_json({"updated": len(found), "unmatched_metadata": unknown})
    else:
        show(f"Updated the metadata of {counted(len(found), 'image')}.")


def purge(location: options.Folder) -> None:
    """Discard what was retained of vanished pictures. That is their metadata and supplied vectors.

    Example: cbir-faiss purge photos.cbir
    """
    with Index.open(location) as index:
        show(f"Discarded what was retained for {counted(index.purge(), 'picture')}.")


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
            [name, *(each[column] for column in columns), _pairs(each, without=(*columns, *NOT_OPTIONS))]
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
        show(f"Removed {len(set(map(composed, ids))):,}; {len(index):,} images are left.")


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
