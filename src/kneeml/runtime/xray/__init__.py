"""From a radiograph to the crops of its knees."""
