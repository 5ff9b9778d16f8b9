"""A long, mixed load on one server, over loopback."""
