"""The city as a running game, which answers UnrealCV's commands as Unreal does."""
