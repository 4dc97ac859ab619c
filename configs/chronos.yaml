description: >-
  Chronos-2, zero-shot on past scores. Pretrained on synthetic series and parts of the Chronos and GIFT-Eval
  collections, which may overlap the scored years. Needs the extra `pretrained`.
model: chronos
forecast_seconds: 60
