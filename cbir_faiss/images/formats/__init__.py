"""One reader for each family of image formats, and choosing among them by content."""
