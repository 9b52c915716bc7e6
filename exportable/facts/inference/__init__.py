"""Works out the `Value` of an expression. `Code.value` is the way in."""
