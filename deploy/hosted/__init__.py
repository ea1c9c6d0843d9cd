"""Large models behind an OpenAI-compatible API. Only `server` imports the client."""
