"""All that speaks to MLflow: runs, versions, aliases and promotion."""
