"""A sketchpad for notebooks: draw with the mouse, and a model paints."""
