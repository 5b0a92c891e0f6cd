"""The results folder: who may write to it, the store of finished runs, and its tables."""
