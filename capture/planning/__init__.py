"""Plans: their keys, their files, and the passes that they spell out."""
