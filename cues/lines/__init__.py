"""Line segments and the vanishing point, from which cue L is drawn."""
