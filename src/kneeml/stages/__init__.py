"""One module per stage of dvc.yaml: files in, files out."""

import atexit
import gc

# Else a quarter of a stage's start and exit goes to seeking garbage among its libraries.
gc.set_threshold(100_000)
atexit.register(gc.freeze)
