"""From pixels to vectors. Nothing here knows of FAISS or the disk."""
