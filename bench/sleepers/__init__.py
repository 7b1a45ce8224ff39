"""The parts of the scenarios whose users have a daily schedule."""

from pathlib import Path

AGENT_FILE = Path(__file__).with_name("agent.py")
