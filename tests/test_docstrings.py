import doctest
import importlib
import pkgutil

import softassay.core


def test_the_examples_in_docstrings_run():
    found = pkgutil.walk_packages(softassay.core.__path__, "softassay.core.")
    results = [doctest.testmod(importlib.import_module(module.name)) for module in found]
    assert sum(result.attempted for result in results) > 10
    assert not any(result.failed for result in results)
