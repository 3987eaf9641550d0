"""What happens to a picture on its way around: seeded edits for the benchmarks of `match` and `duplicates`."""

import io
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

Edit = Callable[[Image.Image, Image.Image, Generator], Image.Image]
"""Takes the picture, an unrelated photo, and a source of chance."""


def jpeg(image: Image.Image, quality: int = 85) -> bytes:
    file = io.BytesIO()
    image.convert("RGB").save(file, "JPEG", quality=quality)
    return file.getvalue()


def words(random: Generator, count: int) -> str:
    letters = list("eeettaaooiinnsshrdlcumwfgypb")
    return " ".join("".join(random.choice(letters, random.integers(2, 9))) for _ in range(count))


def scaled(image: Image.Image, width: float) -> Image.Image:
    size = max(round(width), 1), max(round(image.height * width / image.width), 1)
    return image.resize(size, Image.Resampling.LANCZOS)


def cropped(image: Image.Image, share: float, random: Generator) -> Image.Image:
    """Keep `share` of each side, anywhere."""
    width, height = round(image.width * share), round(image.height * share)
    left, top = random.integers([image.width - width + 1, image.height - height + 1]).tolist()
    return image.crop((left, top, left + width, top + height))


def paste(image: Image.Image, scene: Image.Image, share: float, random: Generator) -> tuple[Image.Image, np.ndarray]:
    """Return the scene with the picture in it, `share` as wide if that fits, and the picture's four corners."""
    scene = scaled(scene, 800)
    image = scaled(image, min(share * scene.width, scene.height * image.width / image.height))
    left, top = random.integers([scene.width - image.width + 1, scene.height - image.height + 1]).tolist()
    scene.paste(image, (left, top))
    return scene, np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * image.size + (left, top)


def half_crop(image: Image.Image, other: Image.Image, random: Generator) -> Image.Image:
    return cropped(image, 0.5, random)


def mirrored_crop(image: Image.Image, other: Image.Image, random: Generator) -> Image.Image:
    return ImageOps.mirror(cropped(image, 0.5, random))


def pasted(image: Image.Image, other: Image.Image, random: Generator) -> Image.Image:
    return paste(image, other, random.uniform(0.35, 0.6), random)[0]


def caption(image: Image.Image, other: Image.Image, random: Generator) -> Image.Image:
    """Write large outlined words over the top and the bottom."""
    image = scaled(image, 600)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(min(48, image.height // 7))
    for place, anchor in (((300, 8), "mt"), ((300, image.height - 8), "mb")):
        draw.text(place, words(random, 4).upper(), "white", font, anchor, stroke_width=3, stroke_fill="black")
    return image


def screenshot(image: Image.Image, other: Image.Image, random: Generator) -> Image.Image:
    """Show it in a phone's feed, between bars and lines of text."""
    paper, ink = ("white", "black") if random.random() < 0.5 else ("#111", "#eee")
    screen = Image.new("RGB", (720, 1560), paper)
    draw = ImageDraw.Draw(screen)
    for top in range(130, 1450, 44):
        draw.text((24, top), words(random, 8), ink, ImageFont.load_default(28))
    for top in (0, 1460):
        draw.rectangle((0, top, 720, top + 100), "#36c")
        draw.text((24, top + 25), "Home    Search    Friends    Profile", "white", ImageFont.load_default(42))
    image = ImageOps.contain(image, (int(random.integers(560, 721)), 900))
    screen.paste(ImageOps.expand(image, (720, 16), paper), (-360 - image.width // 2, int(random.integers(150, 500))))
    return screen


def tilt(image: Image.Image, other: Image.Image, random: Generator) -> Image.Image:
    angle = random.uniform(4, 30) * random.choice([-1, 1])
    return image.rotate(angle, Image.Resampling.BICUBIC, expand=random.random() < 0.5)


def photographed(image: Image.Image, other: Image.Image, random: Generator) -> Image.Image:
    """Lay a print on a table, and photograph it at a slant, in uneven and tinted light, a little out of focus."""
    table = np.asarray(other.resize((800, 600)).filter(ImageFilter.GaussianBlur(3))).copy()
    paper = ImageOps.expand(ImageOps.contain(image, (560, 420)), 12, "white")
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * paper.size
    moved = corners + (np.array([800, 600]) - paper.size) / 2 + random.uniform(-0.1, 0.1, (4, 2)) * paper.size
    slant = cv2.getPerspectiveTransform(corners.astype(np.float32), moved.astype(np.float32))
    cv2.warpPerspective(np.asarray(paper), slant, (800, 600), table, borderMode=cv2.BORDER_TRANSPARENT)
    light = cv2.resize(random.uniform(0.65, 1.1, (2, 3)), (800, 600))[..., None] * random.uniform(0.85, 1, 3)
    seen = 255 * (cv2.GaussianBlur(table, (0, 0), 1.3) / 255) ** random.uniform(0.7, 1.3) * light
    return Image.fromarray((seen + 15 + random.normal(0, 4, seen.shape)).clip(0, 255).astype(np.uint8))


def black_and_white(image: Image.Image, other: Image.Image, random: Generator) -> Image.Image:
    return ImageEnhance.Contrast(image.convert("L")).enhance(random.uniform(1, 1.3)).convert("RGB")


def watermark(image: Image.Image, other: Image.Image, random: Generator) -> Image.Image:
    """Repeat a half-transparent name across the whole picture."""
    image = scaled(image, 600)
    mask = Image.new("L", (1200, 2 * image.height + 600))
    for top in range(0, mask.height, 110):
        ImageDraw.Draw(mask).text((-top % 90, top), "© Stock Photo    " * 5, 130, ImageFont.load_default(44))
    image.paste("white", mask=mask.rotate(25).crop((300, 300, 900, 300 + image.height)))
    return image


EDITS: dict[str, Edit] = {
    "crop to half of each side": half_crop,
    "mirrored crop": mirrored_crop,
    "pasted into a photo": pasted,
    "caption": caption,
    "phone screenshot": screenshot,
    "tilt": tilt,
    "photo of a print": photographed,
    "black and white": black_and_white,
    "watermark": watermark,
}
