"""One partition in one superstep: what Compute reads, and what it sends."""
