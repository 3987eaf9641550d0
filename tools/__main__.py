"""Write the generated files again. With --check, only say which are stale."""

import sys
from pathlib import Path

from tools import options

ROOT = Path(__file__).parents[1]


def update(files: dict[str, str]) -> list[str]:
    """Return the names of the files that were stale."""
    stale = [
        name for name, text in files.items() if not (ROOT / name).exists() or (ROOT / name).read_text("utf-8") != text
    ]
    if "--check" not in sys.argv:
        for name in stale:
            (ROOT / name).write_text(files[name], "utf-8")
    return stale


if __name__ == "__main__":
    stale = update({"cbir_faiss/options.py": options.source()})

    from tools import references, schemas  # they import the file above

    stale += update(schemas.documents() | references.pages())
    if stale and "--check" in sys.argv:
        sys.exit(f"Stale: {', '.join(stale)}. Run: make generated")
