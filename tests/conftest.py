import os
import uuid
from pathlib import Path

import pytest

from cbir_faiss import Index
from tests.support import SMALL, BruteForce, picture, save

FAMILIES, EACH = 40, 50


@pytest.fixture(scope="session")
def data():
    """The folder of real images, which is kept outside the project."""
    folder = Path(os.environ.get("CBIR_FAISS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs real images: set CBIR_FAISS_DATA")
    return folder


@pytest.fixture(scope="session")
def new_database():
    """A function that gives the URL of a new schema on the test server."""
    url = os.environ.get("CBIR_FAISS_TEST_DATABASE")
    if not url:
        pytest.skip("needs PostgreSQL: set CBIR_FAISS_TEST_DATABASE to its URL")
    schemas = []

    def make():
        schemas.append(f"test_{uuid.uuid4().hex}")
        return f"{url}?schema={schemas[-1]}"

    yield make
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        for schema in schemas:
            connection.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


@pytest.fixture(scope="session", params=["folder", "postgres"])
def on_backend(request):
    """A function that gives an index as one back end or the other serves it."""
    if request.param == "folder":
        return lambda index: index
    new_database = request.getfixturevalue("new_database")

    def published(index):
        url = new_database()
        index.publish(url, thumbnails=False)
        return Index.open(url)

    return published


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """A default index of 2,000 pictures: enough to be searched through FAISS. Tests only read it."""
    root, metadata = tmp_path_factory.mktemp("library"), {}
    for number in range(FAMILIES * EACH):
        id = f"group{number % FAMILIES // 10}/family{number % FAMILIES:02}/{number:04}.bmp"
        save(root / "photos" / id, number, number % FAMILIES)
        metadata[id] = {"number": number, "brand": "rare" if number % 79 == 0 else ["acme", "zed", "Ünï"][number % 3]}
    return Index.build(root / "photos", root / "index", metadata=metadata)


@pytest.fixture(scope="session")
def index(library, on_backend):
    return on_backend(library)


@pytest.fixture(scope="session")
def truth(library):
    return BruteForce(library)


@pytest.fixture(scope="session")
def queries(library):
    """Features of pictures that are not in the library."""
    return [library.extract(picture(10_000 + number, number % 50)) for number in range(60)]


@pytest.fixture
def photos(tmp_path):
    """A folder with a/0.png to a/3.png, and b/4.png to b/7.png."""
    for number in range(8):
        save(tmp_path / "photos" / "ab"[number // 4] / f"{number}.png", number, number // 4)
    return tmp_path / "photos"


@pytest.fixture
def empty(tmp_path):
    with Index.create(tmp_path / "empty", descriptors=SMALL) as index:
        yield index
