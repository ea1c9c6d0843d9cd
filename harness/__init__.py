"""The built-in plugins, which a harness file puts around a policy. They are found by entry point.

A plugin's public fields are the keys of its section in the harness file. The plugins are layers
around the policy. From the outermost layer to the innermost, they are:

- `reviewer`: a hosted model or a person checks the policy, and corrects it.
- `rules`: runs a few fixed units (named steps, such as `MV_UP`) when a condition is true.
- `recovery`: opens a gripper that has closed on nothing.
- `planner`, `subtasks`, `situated_planning`: a hosted model gives one subtask at a time.
- `visual_prompt`, `camera_guidance`, `proprioception`, `history`: add to the prompt.
- `guard`: makes an arm take another move when it makes no progress.
- `adaptive_step`, `chunking`: move faster while the target is far.

Two kinds of docstring in this package are sent to a model. `showharness evolve` shows the docstring
of a plugin's class to the model that proposes edits. The title and the docstring of a reply class
are part of the JSON schema that a model receives. So explanations for readers go in the modules'
docstrings, in the fields' docstrings and in comments.
"""
