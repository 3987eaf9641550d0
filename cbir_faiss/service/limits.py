"""What one request, and all of them together, may ask of the service."""

BODY_BYTES = 32 * 2**20
BUFFERED_BYTES = 512 * 2**20
BODY_SECONDS = 30
IN_FLIGHT = 256
HITS = 1000
OFFSET = 10_000
BATCH = 64
MARKS = 200
