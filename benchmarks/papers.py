"""Our version of each table in the two papers, beside their figures. It prints docs/reproduction.md's tables.

python -m benchmarks.papers
"""

from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image, ImageChops, ImageEnhance, ImageFilter

from benchmarks import corpus
from benchmarks.common import table
from cbir_faiss import Index
from cbir_faiss.evaluation import evaluate, select_features

CLASSES = ["africa", "beach", "buildings", "buses", "dinosaurs", "elephants", "flowers", "horses", "mountains", "food"]
FIVE = ["buildings", "buses", "dinosaurs", "flowers", "horses"]
BINS = (10, 20, 30)
SETS = {"A": {"weights": {"moments-a": 1}}, "B": {"weights": {"moments-b": 1}}, "A then B": {"preset": "hierarchical"}}

# The papers' figures. First: set, features kept, their ranking, the error in percent, and the matrix's diagonal.
SELECTION = [
    ("a", 3, "3, 2, 1", 23.2, [77, 75, 57, 88, 94, 74, 53, 97, 66, 84]),
    ("a", 4, "3, 2, 1, 4", 15.7, [93, 86, 74, 91, 97, 79, 79, 97, 75, 76]),
    ("b", 3, "2, 4, 1", 20.0, [82, 69, 76, 72, 98, 70, 84, 76, 73, 72]),
    ("b", 4, "2, 4, 1, 3", 18.6, [82, 70, 81, 75, 100, 74, 88, 76, 80, 70]),
]
FEI_WEIGHTS = {
    "dinosaurs": ["0.64 0.32 0.38 0.02 0.02 0.02", "0.62 0.52 0.51 0.02 0.02 0.02"],
    "flowers": ["0.38 0.12 0.13 0.27 0.29 0.29", "0.39 0.29 0.11 0.34 0.39 0.39", "0.35 0.32 0.32 0.38 0.38 0.38"],
}
PRECISION = [  # at 10, 20 and 40, before feedback and after
    [68.2, 60.25, 55.03, 70.5, 61, 58],
    [70, 55.23, 50.6, 71.48, 56.23, 52.58],
    [70.26, 60.5, 54.46, 72.4, 63.67, 56],
    [80, 70.59, 60.67, 81.45, 72.77, 62.67],
    [100, 95, 90.7, 100, 95, 92],
    [83.5, 75.5, 65.8, 85, 77, 66],
    [90, 80.5, 70.6, 92, 83, 71.2],
    [100, 90, 80.5, 100, 95, 83],
    [70.5, 65.8, 60.9, 72, 68, 62],
    [60.8, 55.8, 53.4, 62, 57, 55.2],
]
WEIGHTED_PRECISION = [0.45, 0.35, 0.35, 0.60, 0.95, 0.60, 0.65, 0.70, 0.40, 0.40]
SPACES = [  # hue then rg, at 50, 75 and 100
    [99.4, 92, 98, 87, 91, 85],
    [98, 92, 94.6, 89, 90, 87.3],
    [100, 100, 97, 100, 94, 99.6],
    [96.4, 92, 92.2, 90, 90, 83.2],
    [93.6, 98, 91.2, 90, 89, 84],
]
KERNELS = {  # traditional then KDEH, at 10, 20 and 30 bins
    "hue": [
        [85.6, 79.3, 81.4, 91.2, 93.1, 88.3],
        [81.4, 83.5, 78.4, 90.6, 95.3, 89.4],
        [89.1, 89.2, 90.8, 94.9, 98.6, 93.6],
        [79.2, 74, 71, 90, 90.5, 82.4],
        [81.6, 81.4, 82.3, 89.1, 89.2, 87.5],
    ],
    "rg": [
        [81.6, 78.4, 81.9, 85.8, 85.8, 89.6],
        [81.4, 83.6, 82, 87.3, 87.3, 85.3],
        [89.1, 89.1, 90.1, 99.6, 99.6, 97.1],
        [79.2, 82.4, 82.6, 83.2, 83.2, 89.3],
        [81.6, 79.6, 77.7, 84.3, 84.8, 82.6],
    ],
}
OPERATORS = {
    "sobel": [74.43, 63.6, 60.57, 81.97, 78.4, 73],
    "canny": [77.85, 74.3, 72.58, 81.41, 83.6, 85],
    "prewitt": [74.36, 68.7, 56.33, 80.14, 71.9, 68],
    "roberts": [71.83, 56.9, 58.24, 82.25, 81.7, 83],
    "laplacian": [72.56, 59.2, 60.65, 78.03, 79.3, 81],
    "zero-crossing": [72.56, 69.2, 60.65, 78.02, 81.5, 80],
}
VARIANTS = [(kernel, bins) for kernel in (False, True) for bins in BINS]
VARIANT_NAMES = [f"{'KDEH' if kernel else 'Plain'}, {bins}" for kernel, bins in VARIANTS]


def beside(names: list[str], ours: object, theirs: object) -> Iterator[list[str]]:
    """Yield rows of our fractions with the paper's percentages in brackets, and a row of their means."""
    ours, theirs = (np.vstack([each, np.mean(each, axis=0)]) for each in (ours, theirs))
    for name, mine, printed in zip([*names, "**mean**"], ours, theirs, strict=True):
        yield [name, *(f"{100 * a:.1f} ({b:.1f})" for a, b in zip(mine, printed, strict=True))]


def selection(index: Index) -> None:
    for number, (letter, top, ranking, error, diagonal) in enumerate(SELECTION, 1):
        found = select_features(index, f"moments-{letter}", top=top)
        order = [found.classes.index(name) for name in CLASSES]
        rows = (
            [CLASSES[place], *row, diagonal[place]]
            for place, row in enumerate(np.array(found.confusion)[np.ix_(order, order)].tolist())
        )
        ours = ", ".join(map(str, found.ranking[:top]))
        wrong = f"{100 * found.error_rate:.1f}% wrong ({error}%)"
        title = f"Table {number}: set {letter.upper()}, features {ours} ({ranking}), {wrong}"
        table(title, ["True class", *(name[:4] for name in CLASSES), "(Right)"], rows)


def fei_weights(index: Index) -> Iterator[list[object]]:
    for name, printed in FEI_WEIGHTS.items():
        weights: list[list[list[float]]] = [[] for _ in printed]
        for id in (id for id in index.ids() if id.startswith(name)):
            hits = index.search(id=id, **SETS["B"])
            marked: set[str] = set()
            for chosen in weights:
                marked |= {hit.id for hit in hits}
                relevant = {each for each in marked if each.startswith(name)}
                hits = index.search(
                    id=id, relevant=[*relevant], irrelevant=[*marked - relevant], feedback="fei", **SETS["B"]
                )
                chosen += hits.components.values()
        for number, (chosen, theirs) in enumerate(zip(weights, printed, strict=True), 1):
            yield [
                name,
                number,
                len(chosen),
                " ".join(f"{each:.2f}" for each in np.median(chosen, axis=0)),
                f"({theirs})",
            ]


def precision(index: Index) -> None:
    results = {
        (name, method): evaluate(index, rounds=1, feedback=method, **options).rounds
        for name, options in SETS.items()
        for method in ("fei", "fei-inverse", "ridge")
    }
    ours = [
        [each.classes[name].precision[k] for each in results["A then B", "fei"] for k in (10, 20, 40)]
        for name in CLASSES
    ]
    header = ["Class", "P@10", "P@20", "P@40", "After FEI: P@10", "P@20", "P@40"]
    table("Table 6: precision of A then B, in percent", header, beside(CLASSES, ours, PRECISION))
    rows = (
        [
            name,
            results[name, "fei"][0].precision[20],
            *(results[name, method][1].precision[20] for method in ("fei", "fei-inverse", "ridge")),
        ]
        for name in SETS
    )
    table("P@20 after one round, marked images included", ["Set", "Before", "`fei`", "`fei-inverse`", "`ridge`"], rows)
    rankings = [*(results[name, "fei"][0] for name in SETS), evaluate(index)]
    ours = [[each.classes[name].weighted_precision for each in rankings] for name in CLASSES]
    rows = beside(CLASSES, ours, [[100 * each] * len(rankings) for each in WEIGHTED_PRECISION])
    table("Table 7: weighted precision, in percent", ["Class", *SETS, "`similar`"], rows)


def noisy(decibels: float) -> Callable[[Image.Image], np.ndarray]:
    random = np.random.default_rng(0)

    def add(image: Image.Image) -> np.ndarray:
        pixels = np.asarray(image, np.float32)
        return (
            (pixels + random.normal(0, pixels.std() * 10 ** (-decibels / 20), pixels.shape))
            .round()
            .clip(0, 255)
            .astype(np.uint8)
        )

    return add


def robustness(index: Index) -> None:
    changes = {
        "turned 90°": lambda image: image.rotate(90, expand=True),
        "turned 15°, on black": lambda image: image.rotate(15, Image.Resampling.BILINEAR),
        "half the size": lambda image: image.reduce(2),
        "shifted 5%, wrapping": lambda image: ImageChops.offset(image, image.width // 20, image.height // 20),
        "blurred, σ = 2": lambda image: image.filter(ImageFilter.GaussianBlur(2)),
        "70% brightness": lambda image: ImageEnhance.Brightness(image).enhance(0.7),
        **{f"noise at {decibels} dB": noisy(decibels) for decibels in (50, 20, 0, -10)},
    }
    rankings = {
        "A": SETS["A"],
        "B": SETS["B"],
        "`kdeh-rg`": {"weights": {"kdeh-rg": 1}},
        "`similar`": {},
        "`copies`": {"preset": "copies"},
    }
    ids = index.ids()

    def row(name: str) -> list[str]:
        queries = [
            index.extract(changes[name](Image.open(corpus.PHOTOS / "corel1k" / id).convert("RGB"))) for id in ids
        ]
        cells = [name]
        for options in rankings.values():
            places = [[hit.id for hit in hits] for hits in index.search_many(queries, **options)]
            cells.append(
                "{:.0f} / {:.0f}".format(
                    *100 * np.mean([(top[0] == id, id in top) for id, top in zip(ids, places, strict=True)], axis=0)
                )
            )
        return cells

    table("Robustness: the original comes first / in the top 20, in percent", ["Change", *rankings], map(row, changes))


def variants(collection: str, descriptors: dict[str, dict]) -> Index:
    config = {"working_size": 192 if collection == "corel1k" else 128, "descriptors": descriptors}
    return Index.build(corpus.PHOTOS / collection, corpus.WORK / f"{collection}-variants.cbir", config=config)


def color() -> None:
    options = {
        f"{space}-{kernel}-{bins}": {"type": f"kdeh-{space}", "kernel": kernel, "bins": bins, "stride": 1}
        for space in KERNELS
        for kernel, bins in [*VARIANTS, (True, 5)]
    }
    index = variants("corel1k", options)
    scores = {
        name: evaluate(index, weights={name: 1}, where={"folder": FIVE}, at=(50, 75, 100)).classes for name in options
    }
    ours = [[scores[f"{space}-True-5"][name].precision[k] for k in (50, 75, 100) for space in KERNELS] for name in FIVE]
    header = ["Class", *(f"{space} P@{k}" for k in (50, 75, 100) for space in KERNELS)]
    table("Table 1: hue (the paper's HSV) against rg (its RGB), 5 bins", header, beside(FIVE, ours, SPACES))
    for number, (space, printed) in enumerate(KERNELS.items(), 2):
        ours = [[scores[f"{space}-{kernel}-{bins}"][name].precision[100] for kernel, bins in VARIANTS] for name in FIVE]
        table(f"Table {number}: {space}, P@100, by bins", ["Class", *VARIANT_NAMES], beside(FIVE, ours, printed))


def shape() -> None:
    options = {
        f"{operator}-{kernel}-{bins}": {"type": "kdeh-edge", "operator": operator, "kernel": kernel, "bins": bins}
        for operator in OPERATORS
        for kernel, bins in VARIANTS
    }
    index = variants("coil20", options | {"kdeh-radii": {}, "kdeh-rays": {}})

    def accuracy(index: Index, **ranking: object) -> float:
        return evaluate(index, at=[1], **ranking).precision[1]

    ours = [
        [accuracy(index, weights={f"{operator}-{kernel}-{bins}": 1}) for kernel, bins in VARIANTS]
        for operator in OPERATORS
    ]
    table(
        "Table 4: nearest-neighbor accuracy on COIL-20, by bins",
        ["Operator", *VARIANT_NAMES],
        beside(list(OPERATORS), ours, list(OPERATORS.values())),
    )
    others = [accuracy(index, weights={name: 1}) for name in ("kdeh-radii", "kdeh-rays")]
    table(
        "The same, by other descriptors",
        ["`kdeh-radii`", "`kdeh-rays`", "The `shape` preset"],
        [[*others, accuracy(corpus.labelled("coil20"), preset="shape")]],
    )


def main() -> None:
    index = corpus.labelled("corel1k")
    print("## Point features")
    selection(index)
    header = ["Class", "Round", "Queries with enough marks", "Median weights of f1 to f6", "(One query's)"]
    table("Table 5: FEI² on set B", header, fei_weights(index))
    precision(index)
    robustness(index)
    print("\n## KDEH")
    color()
    shape()


if __name__ == "__main__":
    main()
