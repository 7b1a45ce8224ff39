"""Small records in Redis, of users and of the agent."""
