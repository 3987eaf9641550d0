"""The usual OpenCV recipe for finding a picture: ORB features in FLANN's LSH index, votes, and RANSAC."""

from collections import Counter
from pathlib import Path

import cv2
import numpy as np

SIDE, POINTS, NEIGHBORS, CANDIDATES, FEWEST_INLIERS = 320, 250, 4, 8, 12
LSH = {"algorithm": 6, "table_number": 6, "key_size": 20, "multi_probe_level": 1}


class OrbFlann:
    def __init__(self, paths: list[Path]) -> None:
        self._paths, self._orb = paths, cv2.ORB_create(POINTS, edgeThreshold=15, fastThreshold=7)
        self._features = [self._describe(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)) for path in paths]
        self._owners = np.repeat(np.arange(len(paths)), [len(places) for places, _ in self._features])
        self._bits = np.concatenate([bits for _, bits in self._features])
        self._index = cv2.flann.Index(self._bits, LSH)

    def match(self, content: bytes) -> list[Path]:
        """Return the verified matches of a file, or else those of its mirror image."""
        grey = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)
        return self._match(grey) or self._match(cv2.flip(grey, 1))

    def _describe(self, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        zoom = SIDE / max(grey.shape)
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
        points, bits = self._orb.detectAndCompute(cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=method), None)
        places = np.array([point.pt for point in points], np.float32).reshape(-1, 2)
        return places, np.empty((0, 32), np.uint8) if bits is None else bits

    def _match(self, grey: np.ndarray) -> list[Path]:
        places, bits = self._describe(grey)
        if len(places) < FEWEST_INLIERS:
            return []
        found, _ = self._index.knnSearch(bits, NEIGHBORS, params={})
        matches = []
        for owner, _ in Counter(self._owners[found[found >= 0]].tolist()).most_common(CANDIDATES):
            other_places, other_bits = self._features[owner]
            nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(bits, other_bits, 2)
            good = [each[0] for each in nearest if len(each) == 2 and each[0].distance < 0.85 * each[1].distance]
            if len(good) >= FEWEST_INLIERS:
                ends = places[[each.queryIdx for each in good]], other_places[[each.trainIdx for each in good]]
                if cv2.findHomography(*ends, cv2.RANSAC, 4, maxIters=200)[1].sum() >= FEWEST_INLIERS:
                    matches.append(self._paths[owner])
        return matches
