"""Made-up pictures, and ranking by brute force as the docs define it."""

import io

import numpy as np
from PIL import Image, ImageDraw

SMALL = ["kdeh-hue", "moments-b"]  # quick to compute, for tests that aren't about ranking


def picture(seed, family=None, size=(96, 64)):
    """Draw shapes in a family's colors. Pictures of one family look alike."""
    own, shared = np.random.default_rng([1, seed]), np.random.default_rng([2, seed if family is None else family])
    colors, grain, is_round = shared.integers(0, 256, (4, 3)), shared.uniform(1, 20), shared.random() < 0.5
    image = Image.new("RGB", size, tuple(colors[0].tolist()))
    draw = ImageDraw.Draw(image)
    for _ in range(own.integers(4, 12)):
        corner = own.random(2) * size * 0.8
        fill = (colors[own.integers(4)] + own.normal(0, 25, 3)).clip(0, 255).astype(int)
        box = [*corner, *(corner + own.uniform(6, 40, 2))]
        (draw.ellipse if is_round else draw.rectangle)(box, tuple(fill.tolist()))
    return (np.asarray(image) + own.normal(0, grain, (*size[::-1], 3))).clip(0, 255).astype(np.uint8)


def encoded(pixels, format="PNG"):
    output = io.BytesIO()
    Image.fromarray(pixels).save(output, format)
    return output.getvalue()


def save(path, seed, family=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded(picture(seed, family), "BMP" if path.suffix == ".bmp" else "PNG"))
    return path


def ids_of(hits):
    return [hit.id for hit in hits]


class BruteForce:
    def __init__(self, index):
        self.ids = index.ids()
        features = [index.features(id) for id in self.ids]
        self.metrics = {name: each["metric"] for name, each in index.info()["descriptors"].items()}
        self.tables = {name: np.array([each[name] for each in features], float) for name in self.metrics}

    def distances(self, query, weights):
        total, shares = 0, 0
        for name, weight in weights.items():
            share, components = (1, np.array(weight)) if isinstance(weight, list) else (weight, 1)
            table, vector = self.tables[name], np.asarray(query[name], float)
            if self.metrics[name] == "euclidean":
                distance = np.sqrt((components * (table - vector) ** 2).sum(axis=1))
            elif self.metrics[name] == "cosine":
                distance = 1 - table @ vector / np.linalg.norm(table, axis=1) / np.linalg.norm(vector)
            elif isinstance(weight, list):
                distance = (components * np.abs(table - vector)).sum(axis=1) / 2
            else:
                distance = 1 - np.minimum(table, vector).sum(axis=1)
            total, shares = total + share * distance, shares + share
        return dict(zip(self.ids, (total / shares).tolist(), strict=True))

    def recall(self, hits, query, weights, k=20, among=None, slack=1e-4):
        """Return the share of the true top k that the hits hold, with ties allowed for."""
        true = self.distances(query, weights)
        allowed = set(true if among is None else among)
        best = sorted(true[id] for id in allowed)[:k]
        assert len(set(ids_of(hits))) == len(hits) == len(best)
        assert allowed >= set(ids_of(hits))
        assert [(hit.distance, hit.id) for hit in hits] == sorted((hit.distance, hit.id) for hit in hits)
        np.testing.assert_allclose([hit.distance for hit in hits], [true[hit.id] for hit in hits], 1e-6, 1e-3)
        return np.mean([true[hit.id] <= best[-1] + slack for hit in hits])
