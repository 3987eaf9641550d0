"""What one request, and all of a worker's requests together, may ask of the service."""

URL_BYTES = 65_535  # the HTTP parser's own limit
HEADER_BYTES = 2**20
BODY_BYTES = 32 * 2**20
BODY_SECONDS = 30
SILENT_SECONDS = 10
WRITE_WAIT_SECONDS = 10

IN_FLIGHT = 256
BUFFERED_BYTES = 512 * 2**20

HITS = 1000
OFFSET = 10_000
BATCH = 64
MARKS = 200
PICTURE_SIDE = 2048
