"""Numbers that Python needs during export, kept in the graph by where they come from: constants, sizes or values."""
