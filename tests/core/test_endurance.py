from ordeals import years


def test_years_go_by_in_flat_memory_and_with_no_decay():
    _, second, _, last = years(4)
    assert last["engine, kB"] < 1.25 * second["engine, kB"]
    assert last["RMSE"] < 1.25 * second["RMSE"] < 0.15
    assert 0.85 < last["coverage"] < 0.95
    assert last["without a value"] == 0
