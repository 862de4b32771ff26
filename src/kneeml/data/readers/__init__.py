"""From a download or a table, as it was delivered, to its cases."""
