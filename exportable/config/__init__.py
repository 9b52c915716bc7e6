"""What a run is told to do, and which files it covers."""
