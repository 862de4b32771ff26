"""X-ray sources and phantoms."""
