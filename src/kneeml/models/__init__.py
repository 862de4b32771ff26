"""The two papers' networks and losses, and the layers that they share."""
