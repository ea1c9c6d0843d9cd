"""Our own plugins, with the planner and the reviewer. They are found by entry point."""
