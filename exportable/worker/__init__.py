"""Runs in the user's interpreter (Python 3.8+), where neither `exportable` nor LibCST need be installed.

`start.py` is started by path and loads this folder under a private name, so imports here are relative.
The folders import only those after them: host, faults, export, probes, watch, model, system.
"""
