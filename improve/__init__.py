"""Learning from failures: DAgger and twins for the weights, and evolution for the harness."""
