"""One kind of `Column` for each metric. A new metric is a file here, and an entry in `rows.METRICS`."""
