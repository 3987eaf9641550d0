"""The HTTP API. Each route parses its request, calls the index on a lane, and answers."""
