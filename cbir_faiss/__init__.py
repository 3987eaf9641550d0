"""Search by image on FAISS."""
