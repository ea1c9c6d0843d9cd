"""Running policies on rigs. Start with `session` (one step) and `rollout` (the episode loop)."""
