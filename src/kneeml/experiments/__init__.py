"""The search, the papers' tables, and explanations."""
