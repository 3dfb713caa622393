"""Effects as tables and sentences, and a ranking of terms."""
