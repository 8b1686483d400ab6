"""All that knows UnrealCV's protocol and commands."""
