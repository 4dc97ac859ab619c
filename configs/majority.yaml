description: The most frequent class of the training samples.
model: majority
