"""Commands that measure rankings, and show what the index sees."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from cbir_faiss import Index, InputError
from cbir_faiss_cli import options
from cbir_faiss_cli.output import progress, say, show, show_json, show_table

if TYPE_CHECKING:
    from cbir_faiss.evaluation import Evaluation


DEPTHS = "10,20,40"


def eval(
    location: options.Location,
    preset: options.Preset = None,
    weights: options.Weights = None,
    shortlist: options.Shortlist = None,
    exact: options.Exact = False,
    where: options.Where = None,
    rerank: options.Rerank = None,
    feedback: options.Feedback = None,
    rounds: Annotated[int | None, Option(metavar="N", help="Simulate N rounds of feedback on 20 results.")] = None,
    compare: Annotated[
        list[str] | None,
        Option(metavar="RANKING", help="Score this too: a preset, or NAME=W+NAME=W; add @graph to rerank it."),
    ] = None,
    label: options.Label = None,
    at: Annotated[str, Option(metavar="K,K", help="Where to measure precision and recall.")] = DEPTHS,
    sample: Annotated[int | None, Option(metavar="N", help="Use N random queries, not every image.")] = None,
    fit: Annotated[
        str | None, Option(metavar="NAME", help="Fit weights to the classes; save them as this preset.")
    ] = None,
    as_json: options.AsJson = False,
    html: options.Html = None,
) -> None:
    """Score rankings on a labelled collection. Each image is a query.

    Example: cbir-faiss eval photos.cbir --compare color --compare similar@graph --html report.html
    """
    from cbir_faiss.evaluation import evaluate

    main = options.ranking(preset, weights, shortlist, where, exact=exact, feedback=feedback, rerank=rerank)
    with Index.open(location) as index:
        if fit is not None:
            if compare or html or rounds or feedback or sample or at != DEPTHS:
                raise InputError("--fit stands alone. Afterwards, compare its preset with --compare NAME.")
            _fit(index, fit, label, main, as_json)
            return
        name = "+".join(weights or ()) or preset or index.info()["default_preset"]
        rankings = {" > ".join([*(shortlist or ()), name]) + (f"@{rerank}" if rerank else ""): main}
        for text in compare or ():
            base, _, reranker = text.partition("@")
            is_preset = base in index.info()["presets"]
            rankings[text] = options.ranking(
                base if is_preset else None,
                None if is_preset else base.split("+"),
                None,
                where,
                feedback=feedback,
                rerank=reranker or None,
            )
        depths = options.numbers(at, int, f'--at takes whole numbers, as in 10,20, not "{at}".')
        rounds = int(feedback is not None) if rounds is None else rounds
        results = {}
        for title, ranking in rankings.items():
            with progress("queries") as update:
                results[title] = evaluate(
                    index, label=label, at=depths, rounds=rounds, sample=sample, progress=update, **ranking
                )
    rows = {
        f"{title}, round {number}" if rounds else title: each
        for title, result in results.items()
        for number, each in enumerate(result.rounds or [result])
    }
    if as_json:
        plain = {title: result.as_dict() for title, result in results.items()}
        show_json(next(iter(plain.values())) | ({"rankings": plain} if compare else {}))
    else:
        _show_scores(rows, unseen=bool(rounds))
        for title, result in results.items():
            if cut := result.no_match:
                show()
                show(
                    f'To say "no match" by {title}, try --max-distance {cut.max_distance:g}. It keeps a right hit for '
                    f"{cut.kept:.0%} of queries, and gives {cut.refused:.0%} no hit if their class is absent."
                )
    if html:
        from cbir_faiss.reports.pages import evaluation_page

        html.write_bytes(evaluation_page(rows))
        say(f"Wrote {html}")


def _show_scores(rows: "dict[str, Evaluation]", unseen: bool) -> None:
    first = next(iter(rows.values()))
    header = [*first.columns(unseen)]
    if len(rows) == 1:
        scores = [*first.classes.items(), ("all", first)]
        show_table(
            ["class", "queries", *header], ([name, each.queries, *each.columns().values()] for name, each in scores)
        )
        return
    show_table(["ranking", *header], ([title, *each.columns(unseen).values()] for title, each in rows.items()))
    show()
    show_table(
        ["mAP by class", *rows],
        (
            [name, *(each.classes[name].map for each in rows.values())]
            for name in first.classes
            if all(name in each.classes for each in rows.values())
        ),
    )


def _fit(index: Index, name: str, label: str | None, ranking: dict[str, Any], as_json: bool) -> None:
    from cbir_faiss.evaluation import fit_weights

    fit = fit_weights(index, label=label, **ranking)
    index.save_preset(name, weights=fit.weights)
    if as_json:
        show_json({"preset": name, **fit._asdict()})
        return
    show_table(["descriptor", "weight"], fit.weights.items())
    show()
    show(f"Fitted on {fit.fitted_on:,} images. On {fit.held_out:,} others:")
    show_table(["", "mAP", "P@20"], [["before", *fit.before.values()], ["after", *fit.after.values()]])
    show(f"Saved. Use it with: --preset {name}")
    if fit.after["map"] <= fit.before["map"]:
        say("Note: the fitted weights did no better on the held-out images.")


def select_features(
    location: options.Location,
    descriptor: Annotated[str, Option(metavar="NAME", help="Whose components to rank.")] = "moments-a",
    top: Annotated[int, Option(metavar="N", help="How many features the decision tree gets.")] = 4,
    beta: Annotated[float | None, Option(metavar="B", help="A fixed weight for redundancy. Default: its mean.")] = None,
    label: options.Label = None,
    as_json: options.AsJson = False,
) -> None:
    """Rank a descriptor's components by class. A decision tree tests the best.

    Example: cbir-faiss select-features photos.cbir --descriptor moments-b --top 3
    """
    from cbir_faiss import evaluation

    with Index.open(location) as index:
        found = evaluation.select_features(index, descriptor, top=top, beta=beta, label=label)
    if as_json:
        show_json(found.as_dict())
        return
    ranked = enumerate(found.ranking, 1)
    show_table(["rank", "feature", "bits"], ([rank, feature, found.relevance[feature - 1]] for rank, feature in ranked))
    show()
    show(f"A tree on the top {top} got {found.error_rate:.1%} wrong, in {found.folds:,} folds:")
    rows = enumerate(zip(found.classes, found.confusion, strict=True), 1)
    show_table(
        ["", "true class", *map(str, range(1, len(found.classes) + 1))], ([n, name, *row] for n, (name, row) in rows)
    )
    show()
    show(f"Search by them with: --weight {descriptor}={','.join(f'{each:g}' for each in found.weights[descriptor])}")


def inspect(
    image: Annotated[Path, Argument(metavar="IMAGE", help="The picture to look at.")],
    output: Annotated[Path, Option("--output", "-o", metavar="PICTURE.png", help="The picture to write.")],
) -> None:
    """Draw an image's edges, corners, radii and histograms.

    Example: cbir-faiss inspect some.jpg -o seen.png
    """
    from cbir_faiss.reports.inspection import inspect_image

    if output.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise InputError(f"{output} must end in .png, .jpg or .webp.")
    picture = inspect_image(image)
    if output.exists() and output.samefile(image):
        raise InputError(f"{output} is the image itself. Choose another name.")
    picture.save(output)
    say(f"Wrote {output}")
