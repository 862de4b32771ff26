"""A bundle as an MLflow model. Each package carries a copy, so imports here are relative."""
