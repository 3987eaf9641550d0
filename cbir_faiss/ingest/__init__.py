"""Turning folders, manifests and callers' images and metadata into changes to an index."""
