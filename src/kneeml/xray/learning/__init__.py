"""SSPE-ViT and how it is trained."""
