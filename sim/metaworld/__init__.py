"""The Meta-World benchmark (Yu et al., 2019), written on the public simulator interface alone."""
