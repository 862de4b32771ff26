"""Giving a user's files to a package."""
