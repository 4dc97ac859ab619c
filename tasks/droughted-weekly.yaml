name: droughted-weekly
description: DroughtED for every county on every Thursday, from published maps only.
source: {download: kaggle, region_scheme: us-counties, static: soil_data.*}
sampling: weekly
periods:
  train: [2000-01-01, 2016-12-31]
  validation: [2017-01-01, 2018-12-31]
  test: [2019-01-01, 2020-12-31]
scaling: {weather: robust, static: standard}
expect:
  counties: 3108
  variables: [PRECTOT, PS, QV2M, T2M, T2MDEW, T2MWET, T2M_MAX, T2M_MIN, T2M_RANGE, TS,
    WS10M, WS10M_MAX, WS10M_MIN, WS10M_RANGE, WS50M, WS50M_MAX, WS50M_MIN, WS50M_RANGE]
  samples: {train: 2660448, validation: 304584, test: 307692}
