"""The cues that describe each segmented object: its class, its size and what it hides."""
