"""Linear layers with FP16 sums, which GeForce cards run at their full tensor rate."""
