"""The user's model and its export call, in a form that can be run again."""
