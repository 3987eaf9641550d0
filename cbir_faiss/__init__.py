"""Search by image on FAISS, with weights chosen per query."""

import lazy_loader

# The public names are in __init__.pyi. Each loads on first use, so that worker processes start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
