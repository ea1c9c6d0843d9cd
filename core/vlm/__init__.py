"""Loads a vision-language model (VLM), and builds its input. Training and deployment share this.

- `prompt` and `tokens` turn an observation into pictures and token ids.
- `loading` loads a base model as a `backbone`, once `memory` has checked that it fits.
- `manifest`, `adapter` and `base_folder` read what training wrote.
- `scoring` turns the model's output into a probability for each unit.
- `fast` is the forward pass that both training and scoring run.
"""
