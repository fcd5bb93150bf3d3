import pytest

from softassay.core.errors import InputError
from softassay.service.config import load_config

SMALLEST = """
[[sensor]]
name = "isom"
period = "6h"
lab_delay = "2h"
inputs = ["TI301", "FI301"]
outputs = ["px_yield", "eb_conversion"]
"""


def test_the_smallest_configuration_has_the_contracts_defaults(tmp_path):
    (tmp_path / "a.toml").write_bytes(SMALLEST.replace("\n", "\r\n").encode("utf-8-sig"))
    config = load_config(tmp_path / "a.toml")
    assert (str(config.mqtt), config.metrics.host, config.metrics.port) == ("127.0.0.1:1883", "127.0.0.1", 9464)
    assert config.store.path == tmp_path / "state"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("period", "perod", 'sensor "isom": unknown key `perod`; did you mean `period`?'),
        ('lab_delay = "2h"', "", 'sensor "isom": `lab_delay` is missing'),
        ('"6h"', "6", 'sensor "isom", period: 6 is not a duration'),
        ('"6h"', '"0s"', "period: must be longer than zero"),
        ('"TI301"', '{name = "T", rnge = [0, 1]}', 'inputs "T": unknown key `rnge`; did you mean `range`?'),
        ('"TI301"', '{name = "T", range = [2, 1]}', 'inputs "T", range: must be [low, high]'),
        ('"TI301"', '{name = "T", formula = "A +"}', "inputs \"T\", formula: cannot read 'A +'"),
        ('"TI301"', '"FI301"', "FI301 is listed twice"),
        ('"TI301"', '{name = "T", formula = "2 * px_yield"}', "px_yield is an output"),
        ('["TI301", "FI301"]', '"TI301"', "inputs: should be a list"),
        ("[[sensor]]", "[sensor]", "write [[sensor]]"),
        ("[[sensor]]", "[mqtt]\nprot = 1\n[[sensor]]", "mqtt: unknown key `prot`; did you mean `port`?"),
        ("[[sensor]]", SMALLEST + "[[sensor]]", "two sensors are named isom"),
        ('"isom"', "isom", "line 3"),
    ],
)
def test_a_mistake_gets_one_line_that_names_the_place(tmp_path, old, new, message):
    (tmp_path / "a.toml").write_text(SMALLEST.replace(old, new))
    with pytest.raises(InputError) as caught:
        load_config(tmp_path / "a.toml")
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)
