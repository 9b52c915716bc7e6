"""What is known about the values in a function, from its source and from a watched run."""
