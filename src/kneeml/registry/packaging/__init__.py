"""From weights to a package, and trying that package at the gate."""
