"""Source that fixes copy into a user's repository. The tool reads these files and never imports them.

They need only torch 2.0 or later, and use no syntax newer than Python 3.6. A released helper keeps its name,
signature and meaning, because later runs reuse the copies that earlier runs wrote.
"""
