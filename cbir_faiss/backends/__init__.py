"""Where an index is stored: a folder, or a published copy in PostgreSQL."""
