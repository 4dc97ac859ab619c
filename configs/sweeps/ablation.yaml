description: Both scalings by both splits, for a network that reads windows. Needs the extra `deep`.
tasks: [uscrn]
models: [persistence, cnn]
targets: [regression]
splits: [fixed, 60-40]
budget: 8s
variants:
  robust: {task.scaling.weather: robust}
  standard: {task.scaling.weather: standard}
