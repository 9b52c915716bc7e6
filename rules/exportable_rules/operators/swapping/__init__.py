"""The one mechanism behind `table/`: match a call to a swap, say what is wrong with it, and write the replacement."""
