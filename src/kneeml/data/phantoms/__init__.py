"""Drawn knees, in the layouts of the real data."""
