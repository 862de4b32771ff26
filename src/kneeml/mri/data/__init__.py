"""MRI sources and phantoms."""
