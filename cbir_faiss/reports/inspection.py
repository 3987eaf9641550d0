"""One picture of what the index sees in an image."""

import colorsys
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from cbir_faiss.descriptors.base import WORKING_SIZE, Vector
from cbir_faiss.descriptors.corners import Grade, clusters, corner_signature, fuzzy_edges
from cbir_faiss.descriptors.kdeh import KdehHue
from cbir_faiss.descriptors.picture import Picture
from cbir_faiss.descriptors.radii import KdehRadii, KdehRays, main_outline, ray_lengths
from cbir_faiss.images.decode import decode
from cbir_faiss.images.sources import ImageSource

Color: TypeAlias = tuple[int, int, int]

# Lengths are twice those of the result: Pillow draws without antialiasing, so the sheet is halved last.
PANEL, LEAST_HEIGHT, CHART_HEIGHT, GAP, HEADING = 768, 256, 340, 48, 100
PAGE, CARD, INK, FAINT = (20, 22, 27), (32, 35, 43), (236, 238, 242), (150, 157, 170)
ACCENT = (80, 220, 200)
GRADE_COLORS = {Grade.SHARP: (255, 84, 96), Grade.MEDIUM: (255, 200, 60), Grade.WEAK: (96, 170, 255)}
THRESHOLDS = (0.6, 0.7, 0.8)


class Panel(NamedTuple):
    """A drawing, and the two lines above it."""

    title: str
    note: str
    image: Image.Image
    key: Sequence[tuple[str, Color]] = ()


def inspect_image(source: ImageSource) -> Image.Image:
    """Draw an image beside its fuzzy edges, its corners, its main object's radii and its histograms."""
    shown = decode(source, PANEL)
    picture = Picture(decode(source, WORKING_SIZE).pixels)
    height, width = picture.rgb.shape[:2]
    dimmed = Image.blend(shown.image.convert("L").convert("RGB"), Image.new("RGB", shown.image.size), 0.45)
    original = Panel("Image", f"{shown.width} x {shown.height}, described at {width} x {height}", shown.image)
    return _sheet(
        [
            [original, _edge_panel(picture, dimmed.size), _object_panel(picture, dimmed)],
            [_corner_panel(picture, dimmed, threshold) for threshold in THRESHOLDS],
            [*_hue_panels(picture), _radii_panel(picture)],
        ]
    )


def _edge_panel(picture: Picture, size: tuple[int, int]) -> Panel:
    edges = picture.shared(fuzzy_edges)
    levels = np.zeros(picture.rgb.shape[:2], np.uint8)
    levels.ravel()[edges.pixels] = 255 * edges.membership**2  # squared, as most lie near 1
    return Panel("Fuzzy edge map", "brighter is more of an edge", _enlarge(levels, size))


def _corner_panel(picture: Picture, backdrop: Image.Image, threshold: float) -> Panel:
    signature = corner_signature(picture, threshold)
    image = backdrop.copy()
    for grade, color in GRADE_COLORS.items():
        image.paste(color, mask=_enlarge((signature == grade) * np.uint8(120), image.size))
    draw, corners = ImageDraw.Draw(image), clusters(signature)
    for corner in corners:
        center = _place(complex(corner.x, corner.y), picture, image)
        draw.circle(center, 9, GRADE_COLORS[corner.grade], PAGE, 3)
    key = [(grade.name.lower(), color) for grade, color in GRADE_COLORS.items()]
    note = f"{np.count_nonzero(signature)} pixels, {len(corners)} centroids"
    return Panel(f"Corner signature at {threshold}", note, image, key)


def _object_panel(picture: Picture, backdrop: Image.Image) -> Panel:
    contour, rays = picture.shared(main_outline), KdehRays().rays
    image = backdrop.copy()
    draw, center = ImageDraw.Draw(image), _place(contour.centroid, picture, image)
    draw.line([_place(contour.centroid + point, picture, image) for point in contour.points], ACCENT, 5, "curve")
    for ray in ray_lengths(contour, rays) * np.exp(2j * np.pi * np.arange(rays) / rays):
        end = _place(contour.centroid + ray, picture, image)
        draw.line([center, end], INK, 3)
        draw.circle(end, 7, INK)
    draw.circle(center, 11, ACCENT, PAGE, 3)
    return Panel("Main object", f"its contour, its centroid and {rays} radii", image)


def _hue_panels(picture: Picture) -> list[Panel]:
    plain, kernel = KdehHue(kernel=False).describe(picture), KdehHue().describe(picture)
    hues = (colorsys.hsv_to_rgb((index + 0.5) / len(plain), 0.7, 240) for index in range(len(plain)))
    colors = [(round(red), round(green), round(blue)) for red, green, blue in hues]
    top = max(plain.max(), kernel.max())
    return [
        Panel("Hue: plain histogram", "each pixel falls into one bin", _bars(plain, colors, top)),
        Panel("Hue: KDEH", "each pixel spreads as far as its hue is uncertain", _bars(kernel, colors, top)),
    ]


def _radii_panel(picture: Picture) -> Panel:
    shares = KdehRadii().describe(picture)
    chart = _bars(shares, [ACCENT] * len(shares), shares.max())
    return Panel("Radii: KDEH", "the contour's distances, from 0 to the largest", chart)


def _bars(shares: Vector, colors: Sequence[Color], top: float) -> Image.Image:
    """Draw a histogram whose full height is the share `top`."""
    image = Image.new("RGB", (PANEL, CHART_HEIGHT), CARD)
    draw = ImageDraw.Draw(image)
    left, right, ceiling, floor = 88, PANEL - 24, 36, CHART_HEIGHT - 32
    for part in (0, 0.5, 1):
        y = floor - part * (floor - ceiling)
        draw.line([(left, y), (right, y)], (58, 62, 74), 2)
        draw.text((left - 12, y), f"{part * top:.0%}", FAINT, ImageFont.load_default(24), "rm")
    step = (right - left) / len(shares)
    for index, (share, color) in enumerate(zip(shares, colors, strict=True)):
        x, y = left + index * step, floor - share / top * (floor - ceiling)
        draw.rectangle((x + 3, y, x + step - 3, floor + 2), color)
    return image


def _sheet(rows: Sequence[Sequence[Panel]]) -> Image.Image:
    heights = [max(LEAST_HEIGHT, *(panel.image.height for panel in row)) for row in rows]
    size = (GAP + len(rows[0]) * (PANEL + GAP), GAP + sum(HEADING + height + GAP for height in heights))
    sheet = Image.new("RGB", size, PAGE)
    y = GAP
    for row, height in zip(rows, heights, strict=True):
        for column, panel in enumerate(row):
            sheet.paste(_card(panel, height), (GAP + column * (PANEL + GAP), y))
        y += HEADING + height + GAP
    return sheet.reduce(2)


def _card(panel: Panel, height: int) -> Image.Image:
    card = Image.new("RGB", (PANEL, HEADING + height), PAGE)
    card.paste(CARD, (0, HEADING, *card.size))
    card.paste(panel.image, ((PANEL - panel.image.width) // 2, HEADING + (height - panel.image.height) // 2))
    draw, small = ImageDraw.Draw(card), ImageFont.load_default(27)
    draw.text((0, 0), panel.title, INK, ImageFont.load_default(38))
    draw.text((0, 52), panel.note, FAINT, small)
    x = float(PANEL)
    for name, color in reversed(panel.key):
        x -= small.getlength(name)
        draw.text((x, 52), name, FAINT, small)
        draw.circle((x - 16, 69), 8, color)
        x -= 48
    return card


def _enlarge(levels: NDArray[np.uint8], size: tuple[int, int]) -> Image.Image:
    return Image.fromarray(levels).resize(size, Image.Resampling.NEAREST)


def _place(point: complex, picture: Picture, image: Image.Image) -> tuple[float, float]:
    """Return where a point of the working picture lies on a larger drawing of it."""
    height, width = picture.rgb.shape[:2]
    return (point.real + 0.5) * image.width / width, (point.imag + 0.5) * image.height / height
