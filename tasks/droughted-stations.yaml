name: droughted-stations
description: DroughtED's reference windows, with weather spread from 417 NOAA stations.
source:
  download: stations
  region_scheme: us-counties
  tables: [station_weather.*, "*timeseries*"]
  static: soil_data.*
  stations: stations.*
sampling: reference
periods:
  train: [2000-01-01, 2016-12-31]
  validation: [2017-01-01, 2018-12-31]
  test: [2019-01-01, 2020-12-31]
scaling: {weather: robust, static: standard}
expect:
  counties: 3108
  variables: [PRECTOT, T2M, T2M_MAX, T2M_MIN]
  samples: {train: 103390, validation: 8748, test: 8768}
