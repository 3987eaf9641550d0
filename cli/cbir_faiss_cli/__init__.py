"""The cbir-faiss command line."""

import gc
import os

# Most of a one-shot query is start-up, so these come before any other import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small, and idle threads spin
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # finding them reads every installed package
gc.set_threshold(200_000)  # imports make many objects and no garbage
