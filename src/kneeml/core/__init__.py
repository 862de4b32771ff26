"""The nouns that every part shares. It imports the standard library alone."""
