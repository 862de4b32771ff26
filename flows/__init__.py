"""Prefect flows. Prefect reads its settings when it is imported, so they are made here."""

import os

from kneeml.workspace.services import prefect_settings

for key, value in prefect_settings().items():
    os.environ.setdefault(key, value)
