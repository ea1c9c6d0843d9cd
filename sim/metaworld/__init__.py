"""The Meta-World benchmark (Yu et al., 2019). It uses only showharness's public interface."""
