"""Credentials at rest, and the keys that guard them."""
