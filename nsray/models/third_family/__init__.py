"""The set classifier that detects a break or a second stable branch."""
