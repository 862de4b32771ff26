"""Each speed goal against its baseline. docs/speed.md has the method and the figures."""
