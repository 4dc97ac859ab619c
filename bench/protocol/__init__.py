"""Task files, sampling and splits."""
