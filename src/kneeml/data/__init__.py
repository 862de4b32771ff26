"""From downloads to checked manifests, for any task."""
