"""Ranking, written once for every back end. Nothing here knows of pixels or the disk."""
