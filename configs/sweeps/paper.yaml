description: A re-implementation of Duan and Zhang's experiment. docs/sweeps.md lists how it departs from the paper.
tasks: [droughted]
models: [persistence, majority, ridge, lstm-paper, transformer, autogluon-paper]
splits: [fixed, 60-40]
