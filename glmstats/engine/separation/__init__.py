"""Finds separation exactly, and tells what it leaves without an estimate."""
