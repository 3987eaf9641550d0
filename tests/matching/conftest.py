import pytest
from PIL import Image
from skimage import data


@pytest.fixture(scope="session")
def scenes():
    """Real photos by name, 400 pixels wide or so."""
    photos = {name: Image.fromarray(getattr(data, name)()) for name in ("astronaut", "coffee", "chelsea", "rocket")}
    return {name: photo.resize((400, 400 * photo.height // photo.width)) for name, photo in photos.items()}
