import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real images, which is kept outside the project."""
    folder = Path(os.environ.get("CBIR_FAISS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs real images: set CBIR_FAISS_DATA")
    return folder
