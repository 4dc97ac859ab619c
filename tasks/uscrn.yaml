name: uscrn
description: 119 counties with weather from US Climate Reference Network stations.
sampling: weekly
periods:
  train: [2006-01-01, 2016-12-31]
  validation: [2017-01-01, 2018-12-31]
  test: [2019-01-01, 2020-12-31]
scaling: {weather: robust, static: standard}
expect:
  counties: 119
  variables: [ALLSKY_SFC_SW_DWN, PRECTOT, RH2M, T2M, T2M_MAX, T2M_MIN, TS]
  samples: {train: 64617, validation: 11662, test: 11781}
source:
  download: uscrn
  region_scheme: us-counties
  static: soil_data.*
