"""A simulated C8 aromatics isomerization unit, and its sensor file."""
