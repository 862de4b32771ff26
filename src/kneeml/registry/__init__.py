"""MLflow runs, packages, the gate and aliases."""
