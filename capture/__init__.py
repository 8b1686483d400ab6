"""Recording from an UnrealCV server."""
