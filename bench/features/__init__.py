"""What a model may know on an issue date."""
