import os

# The tests run side by side, on tensors too small for threads to help.
os.environ.setdefault("OMP_NUM_THREADS", "1")

pytest_plugins = ["support.runs", "support.surfaces"]
