"""The interpreter that runs the model: its stacks, its forks and the source that it reads."""
