"""Datasets of recorded episodes: writing, reading, editing and sharing them."""
