"""All that knows a format which an earlier release stored."""
