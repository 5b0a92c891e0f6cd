"""What a model, a problem, an optimizer and a run are, and when a run stops."""
