"""An index in a folder: a SQLite catalog, a file of feature rows, and FAISS indexes derived from them."""
