"""Approximate nearest neighbors. All use of FAISS is here: arrays go in, and slots come out."""
