"""`--fix-script`: edits of the export call, and the modules that go beside the script."""
