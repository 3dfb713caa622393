"""The likelihood with random intercepts integrated out, and its maximum."""
