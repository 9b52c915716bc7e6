"""Show a result: to a person, or to another program."""
