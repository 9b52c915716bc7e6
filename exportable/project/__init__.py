"""A project's files in memory: reading, indexing, caching, and turning changes into a patch or a write."""

from exportable.project.files import Project

__all__ = ["Project"]
