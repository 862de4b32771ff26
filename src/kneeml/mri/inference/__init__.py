"""MRI preprocessing, without torch."""
