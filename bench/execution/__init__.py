"""Planning jobs and running them, in this process, in child processes or on a cluster."""

import os

# OpenMP's waiting threads spin 300,000 times by default, which slows LightGBM sixfold beside any busy process.
# It reads this once, on loading, and every fit comes through this package before that.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
