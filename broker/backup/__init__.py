"""Copying an agent's data to a file and back."""
