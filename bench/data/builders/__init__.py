"""Building a panel from parsed tables: regions, stations, covariates, and checks across tables."""
