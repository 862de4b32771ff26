"""Training the knee detector."""
