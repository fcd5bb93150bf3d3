import contextlib
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from softassay.adapters import payloads
from softassay.core.errors import InputError
from softassay.core.status import BAD, GOOD

JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["time", "value", "quality"]), inner),
)


@given(st.integers(0, 4 * 10**15), st.floats(allow_nan=False, allow_infinity=False), st.integers(0, 2))
def test_what_is_encoded_decodes_exactly(time, value, quality):
    message = payloads.measurement_message(payloads.TAGS, ("A", time, time, value, quality))
    assert payloads.decode(message.payload.encode()) == (time, value, quality)


@given(st.binary() | JSON.map(lambda value: json.dumps(value).encode()))
def test_any_payload_is_refused_or_bad_or_a_finite_number(payload):
    with contextlib.suppress(InputError):
        _, value, quality = payloads.decode(payload)
        assert quality == BAD or math.isfinite(value)


@pytest.mark.parametrize("value", ["true", "null", "NaN", "1e999", '"Bad"', '1, "quality": 192'])
def test_what_is_not_plainly_a_good_number_is_bad(value):
    assert payloads.decode(b'{"value": 1}').quality == GOOD
    assert payloads.decode(f'{{"value": {value}}}'.encode()).quality == BAD


def test_a_time_with_no_zone_is_not_guessed():
    with pytest.raises(InputError, match="no zone"):
        payloads.decode(b'{"time": "2026-01-01T06:00:00", "value": 1}')
