"""Source text, its nodes, and edits to it. Nothing here looks beyond one file."""
