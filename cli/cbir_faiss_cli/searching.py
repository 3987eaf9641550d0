"""Commands that find pictures."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cbir_faiss import Hits, Index, InputError, Query
from cbir_faiss.models import parse
from cbir_faiss_cli import options
from cbir_faiss_cli.output import say, show, show_json, show_table

Ids = list[str] | None


def query(
    location: options.Location,
    images: Annotated[list[str] | None, Argument(metavar="IMAGE", help="Pictures to search from.")] = None,
    ids: Annotated[Ids, Option("--id", metavar="ID", help="Search from a stored image, and leave it out.")] = None,
    palette: Annotated[str | None, Option(metavar="COLORS", help="Search for colors: '#d22:3,navy:1'.")] = None,
    k: Annotated[int, Option("-k", metavar="N", help="How many hits to show.")] = 20,
    offset: Annotated[int, Option(metavar="N", help="How many of the best hits to pass over.")] = 0,
    preset: options.Preset = None,
    weights: options.Weights = None,
    shortlist: options.Shortlist = None,
    exact: options.Exact = False,
    where: options.Where = None,
    relevant: Annotated[Ids, Option(metavar="ID", help="Mark a good result.")] = None,
    irrelevant: Annotated[Ids, Option(metavar="ID", help="Mark a bad result.")] = None,
    feedback: options.Feedback = None,
    rerank: options.Rerank = None,
    box: Annotated[str | None, Option(metavar="X,Y,W,H", help="Use only this part of the image, in pixels.")] = None,
    ignore_background: Annotated[bool, Option("--ignore-background", help="Leave out a plain background.")] = False,
    as_json: options.AsJson = False,
    html: options.Html = None,
) -> None:
    """Find the images like a picture, an id or a palette.

    Example: cbir-faiss query photos.cbir some.jpg --weight kdeh-hsv=2 --weight kdeh-edge=1
    """
    shared = options.ranking(
        preset,
        weights,
        shortlist,
        where,
        k=k,
        offset=offset,
        exact=exact,
        relevant=relevant,
        irrelevant=irrelevant,
        feedback=feedback,
        rerank=rerank,
        box=None if box is None else options.numbers(box, int, f'a box is X,Y,W,H in whole pixels, not "{box}".'),
        ignore_background=ignore_background,
    )
    asked: list[tuple[str, Query, str | None]] = [(image, parse(Query, shared), image) for image in images or ()]
    asked += [(id, parse(Query, shared | {"id": id}), None) for id in ids or ()]
    if palette is not None:
        asked.append((palette, parse(Query, shared | {"palette": palette}), None))
    if not asked:
        if not relevant:
            raise InputError("give an IMAGE, --id or --palette to search from.")
        asked.append((relevant[0], parse(Query, shared), None))
    with Index.open(location) as index:
        results = []
        for title, each, image in asked:
            hits = index.run(each, image)
            results.append((title, each, image, hits))
            for note in hits.notes:
                say(f"Note: {note}")
            if as_json:
                show_json({"query": title, **hits.as_dict()})
            else:
                _show_hits(
                    title, hits, offset, learned=bool(relevant or irrelevant) and feedback not in (None, "ridge")
                )
        if html:
            from cbir_faiss.reports.pages import Section, contact_sheet

            html.write_bytes(contact_sheet(index, [Section(*result) for result in results]))
            say(f"Wrote {html}")


def _show_hits(title: str, hits: Hits, offset: int = 0, learned: bool = False) -> None:
    show(f"Like {title}:" if hits else f"Nothing like {title}: no image qualifies.")
    if hits:
        scored = hits[0].score is not None
        show_table(
            ["#", "id", *["score"] * scored, "distance", *hits[0].parts],
            (
                [rank, hit.id, *["" if hit.score is None else hit.score] * scored, hit.distance, *hit.parts.values()]
                for rank, hit in enumerate(hits, offset + 1)
            ),
            digits=4,
        )
    for name, weight in hits.weights.items() if learned else ():
        within = ",".join(f"{each:.3g}" for each in hits.components.get(name, ()))
        show(f"Weight of {name}: {weight:.3g}{within and f' ({within})'}")
    show()


def duplicates(
    location: options.Location,
    threshold: Annotated[float | None, Option(metavar="D", help="The largest distance between copies.")] = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="Compare by this preset, not by copies.")] = None,
    weights: options.Weights = None,
    where: options.Where = None,
    as_json: options.AsJson = False,
    html: options.Html = None,
) -> None:
    """Group near-identical images, the largest first. Nothing is ever deleted.

    Example: cbir-faiss duplicates photos.cbir --html duplicates.html
    """
    with Index.open(location) as index:
        groups = index.duplicates(threshold, **options.ranking(preset, weights, where=where))
        if as_json:
            show_json({"groups": groups})
        elif groups:
            sizes = {id: "{width} × {height}".format_map(index.metadata(id)) for group in groups for id in group}
            show_table(
                ["group", "size", "id"], ([n, sizes[id], id] for n, group in enumerate(groups, 1) for id in group)
            )
        else:
            show("No duplicates.")
        if html:
            from cbir_faiss.reports.pages import duplicates_page

            html.write_bytes(duplicates_page(index, groups))
            say(f"Wrote {html}")


def demo(
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="Where it all goes.")] = Path("cbir-demo"),
) -> None:
    """Index and search a few sample pictures. It downloads nothing.

    Example: cbir-faiss demo
    """
    from cbir_faiss.demo import run_demo

    made = run_demo(output)
    say(f"Indexed {made.total} pictures in {made.location}")
    first = made.sections[0]
    _show_hits(first.title, first.hits)
    show(f"Open {made.sheet} to see these and more, or browse with: cbir-faiss serve {made.location}")
