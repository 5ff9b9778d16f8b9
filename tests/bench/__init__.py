"""Benchmarks: warmstore beside its peers, in one run."""
