from tests import api_reference


def test_the_reference_is_current():
    assert api_reference.PAGE.read_text() == api_reference.render(), (
        "run `python -m tests.api_reference`"
    )
