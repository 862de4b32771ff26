"""SSPE-ViT, for radiographs."""
