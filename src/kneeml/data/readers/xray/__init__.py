"""The layouts of radiographs."""
