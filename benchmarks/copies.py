"""Seeded copies that `duplicates` should group with their original, and near misses that it should keep apart."""

import io
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

from benchmarks.edits import cropped, jpeg, scaled, words

Copy = Callable[[Image.Image, Generator], bytes]
NearMiss = Callable[[Image.Image, Generator], list[Image.Image]]

TURNS = (Image.Transpose.ROTATE_90, Image.Transpose.ROTATE_180, Image.Transpose.ROTATE_270)


def saved(image: Image.Image, format: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def color(random: Generator) -> tuple[int, ...]:
    return [(0, 0, 0), (255, 255, 255), tuple(random.integers(256, size=3).tolist())][random.integers(3)]


def shared_online(image: Image.Image, random: Generator) -> bytes:
    return jpeg(scaled(ImageOps.mirror(cropped(image, 0.9, random)), 0.6 * image.width), 70)


COPIES: dict[str, Copy] = {
    "resized": lambda image, random: jpeg(scaled(image, image.width * random.uniform(0.3, 0.9))),
    "enlarged": lambda image, random: jpeg(image.resize((2 * image.width, 2 * image.height)), 92),
    "JPEG 20 to 60": lambda image, random: jpeg(image, int(random.integers(20, 61))),
    "JPEG 30, then PNG": lambda image, random: saved(Image.open(io.BytesIO(jpeg(image, 30))), "PNG"),
    "WebP": lambda image, random: saved(image, "WEBP", quality=70),
    "turned": lambda image, random: jpeg(image.transpose(TURNS[random.integers(3)]), 90),
    "mirrored": lambda image, random: jpeg(ImageOps.mirror(image), 90),
    "dimmed": lambda image, random: jpeg(ImageEnhance.Brightness(image).enhance(random.uniform(0.55, 0.9)), 90),
    "border": lambda image, random: jpeg(ImageOps.expand(image, int(random.integers(4, 50)), color(random)), 90),
    "bars, resized": lambda image, random: jpeg(ImageOps.pad(image, (max(image.size) * 3 // 4,) * 2, color="black")),
    "crop to 70-95%": lambda image, random: jpeg(cropped(image, random.uniform(0.7, 0.95), random), 90),
    "crop to 50%": lambda image, random: jpeg(cropped(image, 0.5, random), 90),
    "cropped, mirrored and resized": shared_online,
}


def cut_out(image: Image.Image, random: Generator) -> tuple[bytes, bytes]:
    """Return a shape of the picture on transparency, and the same flattened onto a color."""
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).regular_polygon(
        (*np.divide(image.size, 2), 0.45 * min(image.size)), int(random.integers(3, 9)), fill=255
    )
    flat = Image.composite(image, Image.new("RGB", image.size, color(random)), mask)
    return saved(Image.merge("RGBA", [*image.split(), mask]), "PNG"), jpeg(flat, 90)


def written(image: Image.Image, place: tuple[float, float], text: str, size: int, ink: str = "black") -> Image.Image:
    image = image.copy()
    ImageDraw.Draw(image).text(place, text, ink, ImageFont.load_default(size))
    return image


def invoices(image: Image.Image, random: Generator) -> list[Image.Image]:
    text = "\n".join(words(random, 12) for _ in range(36))
    page = written(Image.new("RGB", (850, 1100), (246, 242, 230)), (80, 80), text, 16)
    return [written(page, (500, 980), f"Total: 1{digit}4.50", 16) for digit in random.choice(10, 2, replace=False)]


def chats(image: Image.Image, random: Generator) -> list[Image.Image]:
    screen = Image.new("RGB", (540, 1170), "#ece5dd")
    draw = ImageDraw.Draw(screen)
    draw.rectangle((0, 0, 540, 110), "#075e54")
    for top in range(140, 1000, 90):
        draw.rounded_rectangle((20, top, 440, top + 64), 12, "white")
        draw.text((36, top + 18), words(random, 4), "black", ImageFont.load_default(20))
    return [written(screen, (36, 1080), words(random, 1), 20) for _ in range(2)]


def captions(image: Image.Image, random: Generator) -> list[Image.Image]:
    bar = image.copy()
    bar.paste("black", (0, image.height - 20, *image.size))
    return [written(bar, (8, image.height - 18), words(random, 2), 14, "white") for _ in range(2)]


def icons(image: Image.Image, random: Generator) -> list[Image.Image]:
    tile = Image.new("RGB", (96, 96), tuple(random.integers(120, 256, 3).tolist()))
    return [written(tile, (28, 8), sign, 64) for sign in random.choice(["<>", "bd", "69", "EF", "OQ", "+-", "()"])]


def product_colors(image: Image.Image, random: Generator) -> list[Image.Image]:
    shading = ImageOps.autocontrast(ImageOps.fit(image, (160, 200)).convert("L"))
    pictures = []
    for tint in random.choice(["#c22", "#d62", "#25b", "#283", "#333", "#999"], 2, replace=False):
        pictures.append(ImageOps.expand(ImageOps.colorize(shading, "black", str(tint)), 70, "white"))
    return pictures


def black_and_white(image: Image.Image, random: Generator) -> list[Image.Image]:
    return [ImageOps.colorize(image.convert("L"), "#001", "#fff4e4"), image.convert("L")]


def camera_moves(image: Image.Image, random: Generator) -> list[Image.Image]:
    x, y = random.integers(1, 8, 2).tolist()
    return [image.crop((0, 0, image.width - x, image.height - y)), image.crop((x, y, *image.size))]


def subject_moves(image: Image.Image, random: Generator) -> list[Image.Image]:
    side = max(image.size) // 16
    subject, frames = image.resize((side, side)), [image.copy(), image.copy()]
    for step, frame in enumerate(frames):
        frame.paste(subject, (image.width // 2 + step * side // 2, image.height // 2))
    return frames


NEAR_MISSES: dict[str, NearMiss] = {
    "pages that differ by one digit": invoices,
    "chats that differ by one word": chats,
    "other captions on one photo": captions,
    "like icons": icons,
    "another color of one product": product_colors,
    "black and white": black_and_white,
    "burst, the camera moves": camera_moves,
    "burst, a small subject moves": subject_moves,
}
