"""Effects, as tables and as sentences."""
