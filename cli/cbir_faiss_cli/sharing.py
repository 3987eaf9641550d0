"""Commands that hand an index to other programs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cbir_faiss import Index
from cbir_faiss_cli import options
from cbir_faiss_cli.output import show, show_json


def serve(
    location: options.Location,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any address but loopback needs CBIR_FAISS_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8000,
    workers: Annotated[int, Option(min=1, metavar="N", help="Processes, which share the mapped index.")] = 1,
    root_path: Annotated[
        str, Option(metavar="PATH", help="The prefix below which a proxy shows the service, stripped or not.")
    ] = "",
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A name besides localhost that may read without the token.")
    ] = None,
    access_log: Annotated[bool, Option("--access-log", help="Log each request to standard error.")] = False,
) -> None:
    """Serve the HTTP API and the search page. Writes are off unless CBIR_FAISS_TOKEN is set.

    Example: cbir-faiss serve photos.cbir --port 8000
    """
    from cbir_faiss.service.server import Settings, run

    run(Settings(location, host, port, workers, root_path, allow_host or [], access_log))


def export(
    location: options.Location,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The ids go in FILE.json.")],
    descriptors: Annotated[str | None, Option(metavar="A,B", help="Default: those of the similar preset.")] = None,
) -> None:
    """Write descriptors, whole, as a standard FAISS file.

    Example: cbir-faiss export photos.cbir -o moments.faiss --descriptors moments-a,moments-b
    """
    with Index.open(location) as index:
        manifest = index.export(output, options.names(descriptors))
    show(f"Wrote {len(manifest['ids']):,} images to {output}, and their ids to {output}.json.")


def publish(
    location: options.Folder,
    url: Annotated[str, Argument(metavar="URL", help="postgresql://user@host/database")],
    thumbnails: Annotated[bool, Option(help="Copy small pictures too, for the search page.")] = True,
    as_json: options.AsJson = False,
) -> None:
    """Copy an index to PostgreSQL. Later runs copy only its changes.

    Example: cbir-faiss publish photos.cbir postgresql://search@localhost/shop
    """
    with Index.open(location) as index:
        done = index.publish(url, thumbnails=thumbnails)
    if as_json:
        show_json(done._asdict())
    else:
        show(f"{done.total:,} images are published: {done.copied:,} copied, {done.removed:,} removed.")
