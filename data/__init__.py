"""Datasets of recorded episodes: writing, reading, editing and sharing them.

Terms that these modules use:

- A *unit* is one discrete action of one arm, such as `MV_LEFT` or `GRASP`. `units.py` defines them.
- A *set-up* is the number of arms and the names of the cameras. A dataset has only one set-up.
- A *layout* is an arrangement of the objects. In simulation, the seed decides the layout.
- A *shift* is a change to how a simulated scene looks, such as other lighting.
- A *twin* is a copy of an episode with the same pictures, but other instructions and labels.
- The *bin* is a hidden folder for deleted episodes, and the *card* is the dataset's README.md.
- A *journal* is the file of an episode that is still being recorded.
"""
