"""Every feature, on shapes and sizes that the seed draws. None should be slower than its peer."""
