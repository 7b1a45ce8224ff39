"""Users' memory files and past conversations."""
