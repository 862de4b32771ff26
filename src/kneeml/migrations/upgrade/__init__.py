"""`kneeml upgrade`: what cannot be done on reading. It stands above the pipeline, and runs it."""
