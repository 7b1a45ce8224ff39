"""Agents written as YAML."""
