"""A published copy of an index in PostgreSQL, where pgvector makes the shortlist."""
