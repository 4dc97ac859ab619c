"""`bench tune`: a resumable search for the settings of a model."""
