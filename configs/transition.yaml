description: Class-to-class frequencies by season. The baseline for probabilities.
model: transition
