"""The multi-view network and how it is trained."""
