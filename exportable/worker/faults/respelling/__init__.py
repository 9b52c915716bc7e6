"""Finds another spelling of an operation that the exporter trips over, by exporting that operation alone.

`operations.py` takes a statement apart, and `recording.py` keeps what its operations were given. `family.py` and
`decomposition.py` propose other spellings, `miniature.py` exports one, and `search.py` picks the shortest.
"""
