"""A published copy of an index in PostgreSQL. The database runs the filters and finds the candidates."""
