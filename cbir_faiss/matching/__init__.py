"""Finding the same picture, rather than a similar one."""
