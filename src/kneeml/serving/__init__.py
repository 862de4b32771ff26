"""What runs inside a packaged model. Each package carries its own copy."""
