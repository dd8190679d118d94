"""N-ary facts."""
