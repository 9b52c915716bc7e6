"""What each file defines and uses, and what that adds up to across the project."""
