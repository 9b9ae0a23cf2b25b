from functools import partial

import pytest

import gate


@pytest.fixture
def check_flawed(mailwright, tmp_path):
    return partial(gate.check, mailwright, tmp_path)
