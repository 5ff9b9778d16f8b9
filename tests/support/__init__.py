"""What the integration tests, the conformance tests and the benchmarks share."""
