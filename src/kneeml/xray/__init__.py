"""Osteoarthritis on knee radiographs, with SSPE-ViT."""
