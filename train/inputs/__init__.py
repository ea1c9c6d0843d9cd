"""The trainer's data: from recorded episodes to batches of samples."""
