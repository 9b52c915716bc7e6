"""Sizes that are symbols during export, where torch wants a plain value or cannot tell what is true of them."""
