"""The cbir-faiss command line."""

import os

# Before NumPy loads. Its matrices here are small, and idle BLAS threads spin for a third of a query's time.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
