"""Running a plan: single runs, workers, and the sweep that stores and tabulates them."""
