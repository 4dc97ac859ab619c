description: Repeats the last observation. The baseline to beat.
model: persistence
