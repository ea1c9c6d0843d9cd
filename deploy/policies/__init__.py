"""The built-in policies, and `load_policy`, which opens the one that `--policy` names."""

from showharness.deploy.policies.loader import (
    MODEL_BATCH_SIZE,
    LoadedPolicy,
    load_model,
    load_policy,
)

__all__ = ["MODEL_BATCH_SIZE", "LoadedPolicy", "load_model", "load_policy"]
