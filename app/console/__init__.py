"""The console: static pages that call the operator's routes."""
