description: A small LSTM over the window. Needs the extra `deep`.
model: network
max_samples: 110000
settings: {encoder: lstm}
