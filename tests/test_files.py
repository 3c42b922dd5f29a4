import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowmend.files import encoding_of


@given(st.text("time,a01.−µ°\n", min_size=1))
def test_utf_8_is_never_taken_for_another_encoding(text):
    assert text.encode().decode(encoding_of(text.encode())) == text


@pytest.mark.parametrize("encoding", ["cp1252", "utf_16", "utf_8_sig"])
def test_what_windows_saves_reads_the_same(encoding):
    text = "x [µm],y [µm]\n1,2\n"
    assert text.encode(encoding).decode(encoding_of(text.encode(encoding))) == text
