"""The inbox stream and the baton protocol."""
