"""From saved tables to summaries, slope fits and verdicts."""
