"""From weights to a package, and all that speaks to MLflow: runs, versions and promotion."""
