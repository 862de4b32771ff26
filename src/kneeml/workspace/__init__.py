"""Making a workspace and keeping its params.yaml and data."""
