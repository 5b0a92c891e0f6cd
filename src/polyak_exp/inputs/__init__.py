"""Text as people type and save it: numbers, formulas, YAML and tables. Nothing here knows about experiments."""
