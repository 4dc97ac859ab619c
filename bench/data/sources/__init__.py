"""Data sources: clients for the services that publish data sets, and the simulator."""
