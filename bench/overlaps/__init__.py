"""Users' calls in overlapping order, checked against a plain model of what should be stored."""
