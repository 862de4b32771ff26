"""The multi-view fusion CNN, for MRI."""
