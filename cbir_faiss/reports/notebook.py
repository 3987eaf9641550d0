"""Results as a notebook shows them. The HTML has no script and no style sheet, so it changes nothing around it."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from cbir_faiss.reports.rendering import Thumbnails, render, stored_picture

if TYPE_CHECKING:
    from cbir_faiss.evaluation import Evaluation
    from cbir_faiss.ranking.results import Hit

# Every cell's output is saved in the notebook, so it stays small.
MOST_PICTURES = 60
MOST_CLASSES = 100


def hits_html(hits: "Sequence[Hit]", thumbnail: Thumbnails, notes: Sequence[str] = ()) -> str:
    """Return the first 60 hits as a grid of pictures, with their ids and distances.

    Args:
        hits: What a search returned.
        thumbnail: Gives the JPEG for an id. Where it raises a `CbirError`, the hit is shown without a picture.
        notes: The search's notes, to show above the grid.
    """
    shown, picture = hits[:MOST_PICTURES], partial(stored_picture, thumbnail)
    return render("notebook/hits.html", hits=shown, total=len(hits), thumbnail=picture, notes=notes).decode()


def evaluation_html(evaluation: "Evaluation") -> str:
    """Return a table of an evaluation's scores: for each round of feedback or else overall, and then by class."""
    rounds = {f"Round {number}": each for number, each in enumerate(evaluation.rounds)}
    return render(
        "notebook/evaluation.html",
        evaluation=evaluation,
        overall=rounds or {"All classes": evaluation},
        classes=list(evaluation.classes.items())[:MOST_CLASSES],
        unseen=bool(rounds),
    ).decode()
