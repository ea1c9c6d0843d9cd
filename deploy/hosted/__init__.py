"""Asking large models behind an OpenAI-compatible API. Start with the `chat` module."""
