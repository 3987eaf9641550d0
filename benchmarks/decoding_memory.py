"""Peak memory of decoding the largest legal pictures, on one thread and on eight at once. Linux only."""

import io
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from cbir_faiss.images.decode import decode

PHONE, SQUARE = (16320, 12240), (8900, 8900)
PICTURES: dict[str, tuple[str, tuple[int, int], str, dict[str, int]]] = {
    "200 MP JPEG": ("RGB", PHONE, "JPEG", {}),
    "200 MP progressive JPEG": ("RGB", PHONE, "JPEG", {"progressive": True}),
    "79 MP PNG with alpha": ("RGBA", SQUARE, "PNG", {"compress_level": 1}),
    "79 MP WebP with alpha": ("RGBA", SQUARE, "WEBP", {"lossless": True, "method": 0}),
}


def peak_megabytes() -> int:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024


def growth(content: bytes, threads: int) -> int:
    before = peak_megabytes()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda _: decode(content, 96), range(threads)))
    return peak_megabytes() - before


def main() -> None:
    print("| Picture | One thread | Eight threads |\n| --- | --- | --- |")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name, (mode, size, format, options) in PICTURES.items():
            Image.new(mode, size, "#20c04080").save(file := io.BytesIO(), format, **options)
            alone, together = (fresh.submit(growth, file.getvalue(), threads).result() for threads in (1, 8))
            print(f"| {name} | {alone} MB | {together} MB |")


if __name__ == "__main__":
    main()
