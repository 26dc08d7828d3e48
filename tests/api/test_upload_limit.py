"""The limit on an upload is for the file, whatever a form adds to it."""

import httpx
import pytest

from tests.services import body, problem

LIMIT = 2**20


def send(api, size, as_form, declares_length):
    content = (b"sex,hired\n" + b"f,1\nm,0\n" * size)[: LIMIT - 6].ljust(size, b"\n")
    given = {"content": content}
    if as_form:
        given = {"files": {"file": ("rows.csv", content)}, "data": {"missing": "Exempt"}}
    request = httpx.Request("POST", api.url, **given)
    headers = {"Content-Type": request.headers.get("content-type", "text/csv")}
    whole = request.read()
    return api.post(
        "/v1/datasets?filename=rows.csv",
        content=whole if declares_length else iter([whole]),
        headers=headers,
    )


@pytest.mark.parametrize("declares_length", [True, False])
@pytest.mark.parametrize("as_form", [True, False])
def test_a_file_of_exactly_the_limit_is_taken_and_no_more(api, as_form, declares_length):
    dataset = body(send(api, LIMIT, as_form, declares_length), 201)
    assert dataset["rows"] == (LIMIT - 16) // 4
    api.delete(f"/v1/datasets/{dataset['id']}")
    refusal = problem(send(api, LIMIT + 1, as_form, declares_length), 413, "body_too_large")
    assert "1,048,576" in refusal["detail"]
