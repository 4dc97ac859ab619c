"""From the options of a command to a list of jobs."""
