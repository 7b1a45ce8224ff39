"""Replay: a user's past played again on scratch servers. It only reads the live ones."""

from reveil.operations.playback import Playback, Scene, play_back
from reveil.replay.differences import Act, Comparison, Episode, Totals
from reveil.replay.forking import Fork, fork
from reveil.replay.rerunning import replay

__all__ = [
    "Act",
    "Comparison",
    "Episode",
    "Fork",
    "Playback",
    "Scene",
    "Totals",
    "fork",
    "play_back",
    "replay",
]
