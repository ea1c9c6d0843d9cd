"""A harness that improves from its own failures, in simulation."""
