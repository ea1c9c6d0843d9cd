"""Sets up a real rig: writes its file, checks it, calibrates it, and homes or parks its arms.

The *home pose* is where an episode starts. The *park pose* is where an arm waits between uses.
"""
