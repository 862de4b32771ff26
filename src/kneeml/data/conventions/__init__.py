"""Each task's labels, checks, default model and published result."""
