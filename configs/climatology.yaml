description: Each county's mean score or most frequent class in the season.
model: climatology
