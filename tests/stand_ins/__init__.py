"""Stand-ins for hardware, which speak its protocols to the makers' real SDKs."""
