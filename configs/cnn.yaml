description: A small 1-D convolutional network over the window. Needs the extra `deep`.
model: network
max_samples: 110000
settings: {encoder: cnn, width: 32, layers: 3, days_per_step: 3}
