"""The modules that go beside a user's script, with their tables left empty. They need only torch."""
