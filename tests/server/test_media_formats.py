"""Through the SDK and a real server, each media format of one sequence identifies one subject."""

import pytest

from benchmarks.reliability.media_formats import (
    FORMATS_BY_MEDIA_TYPE,
    MATED_SUBJECT_ID,
    QUICK_FORMATS,
    enroll_walkers,
    identify_format,
)
from testing.server import connect_client

GALLERY = "file forms"


@pytest.fixture(scope="module")
def client(server):
    with connect_client(server) as client:
        enroll_walkers(client, GALLERY)
        yield client
        client.delete_gallery(GALLERY)


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        (kind, form)
        for kind in FORMATS_BY_MEDIA_TYPE
        for form in FORMATS_BY_MEDIA_TYPE[kind]
        if form in QUICK_FORMATS
    ],
)
def test_identify_any_media_format_returns_mated_subject(client, kind, form):
    assert identify_format(client, GALLERY, kind, form)[0] == MATED_SUBJECT_ID
