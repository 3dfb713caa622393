"""Saved models: writing them, reading them, and migrating older ones."""
