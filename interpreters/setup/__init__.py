"""Sets up a real rig: writes its file, checks it, calibrates it, and homes or parks its arms."""
