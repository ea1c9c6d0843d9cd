"""The built-in plugins, which a harness file puts around a policy. They are found by entry point.

A plugin's public fields are the keys of its table in that file. From the outside in, they are:

- `reviewer`: a hosted model or a person checks the policy, and corrects it.
- `rules`: runs a few fixed units when a condition holds.
- `recovery`: opens a gripper that has closed on nothing.
- `planner`, `subtasks`, `situated_planning`: a hosted model gives one subtask at a time.
- `visual_prompt`, `camera_guidance`, `proprioception`, `history`: add to the prompt.
- `guard`: nudges an arm that makes no progress.
- `adaptive_step`, `chunking`: move faster while the target is far.

Two things here are prompt text, although they do not look it. `showharness evolve` shows the
docstring of a plugin's class to the model that proposes edits. And a reply class's title and
docstring are part of the JSON schema that a model is sent. So explanations for readers go in the
modules' docstrings, in the fields' docstrings and in comments.
"""
