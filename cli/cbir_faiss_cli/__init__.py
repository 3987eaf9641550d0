"""The cbir-faiss command line."""
