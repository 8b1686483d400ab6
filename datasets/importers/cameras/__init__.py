"""The intrinsics and poses that lie beside a recording, and whether its depth bears them out."""
