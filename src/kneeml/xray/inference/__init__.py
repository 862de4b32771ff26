"""X-ray preprocessing and prediction, without torch."""
