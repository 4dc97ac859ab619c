import numpy as np
import pandas as pd
import pytest

from bench.data import dates


@pytest.mark.parametrize("day_count", [50, dates.MAX_DIRECT_CONVERSIONS + 1])
def test_calendar_matches_pandas_with_and_without_the_lookup_table(day_count):
    days = np.random.default_rng(0).integers(-20_000, 25_000, day_count, np.int32)
    expected = pd.to_datetime(days, unit="D")
    np.testing.assert_array_equal(dates.get_day_of_year(days), expected.dayofyear)
    np.testing.assert_array_equal(dates.get_month(days), expected.month - 1)
    np.testing.assert_array_equal(dates.get_year(days), expected.year)
