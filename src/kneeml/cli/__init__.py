"""Arguments in, text out. Commands import what they need when run, so that help is quick."""
