"""Looking at what an agent does, without a baton."""
