"""Price a host's own transcripts, and the same sessions as we would have sent them."""
