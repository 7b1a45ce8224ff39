"""The connections to NATS and Redis."""
