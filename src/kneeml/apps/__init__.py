"""What a user starts: input in, output out, and no logic."""
