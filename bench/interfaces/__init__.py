"""The parts of the scenario "interfaces"."""
