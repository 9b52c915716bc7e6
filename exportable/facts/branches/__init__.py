"""What a branch tests, and what its arms do."""
