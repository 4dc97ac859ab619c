"""Users' models: sending a class to another process, and recording what its fit depends on."""
