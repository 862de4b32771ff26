"""From an MRI exam to the volumes of its views."""
