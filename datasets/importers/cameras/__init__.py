"""Reading a recording's intrinsics and poses, and checking them against its depth."""
