"""python -m benchmarks.speed [ROW...], in a workspace that has a champion `knee-oa`."""

import sys
from importlib import import_module

ROWS = {
    "training": ["paper", "preset", "loop", "fusion"],
    "serving": ["knee", "exam"],
    "commands": ["predict", "start", "idle", "scale"],
}
MODULE_OF = {name: module for module, names in ROWS.items() for name in names}

if unknown := set(sys.argv[1:]) - set(MODULE_OF):
    sys.exit(f"There is no row {min(unknown)}. Choose among {', '.join(MODULE_OF)}.")
print("| Work | Medians | Ratio (range) | Goal | Holds |\n|---|---|---|---|---|")
for name in sys.argv[1:] or MODULE_OF:
    getattr(import_module(f"benchmarks.speed.{MODULE_OF[name]}"), name)()
