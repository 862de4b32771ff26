"""Making, filling, running and upgrading a workspace."""
