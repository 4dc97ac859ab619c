description: A small transformer over the window's days. Needs the extra `deep`.
model: network
max_samples: 110000
settings: {encoder: transformer, width: 32, days_per_step: 10}
