"""The User-Agent header of all requests. NCEI is reported to reject Python's default."""

from importlib.metadata import version

USER_AGENT = f"droughtbench/{version('droughtbench')}"
