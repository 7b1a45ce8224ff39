"""The due queue, and the timers and outbox that are built on it."""
