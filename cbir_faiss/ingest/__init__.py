"""From folders and files to changes of an index."""
