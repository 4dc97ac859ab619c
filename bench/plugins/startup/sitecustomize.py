"""Python imports this at start-up in the worker processes of a fit, whose PYTHONPATH holds this directory."""

from bench.plugins.recording import resume_recording

resume_recording()
