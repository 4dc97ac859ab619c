"""One function per user action. Imports are inside the functions, because the CLI imports these modules at start."""
