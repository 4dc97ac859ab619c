name: droughted-history
description: DroughtED's reference windows with the weather ignored.
source: {download: history, region_scheme: us-counties, static: soil_data.*, weather: false}
sampling: reference
periods:
  train: [2000-01-01, 2016-12-31]
  validation: [2017-01-01, 2018-12-31]
  test: [2019-01-01, 2020-12-31]
scaling: {weather: robust, static: standard}
expect:
  counties: 3108
  variables: []
  samples: {train: 103390, validation: 8748, test: 8768}
