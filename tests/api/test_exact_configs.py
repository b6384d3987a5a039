import pytest


@pytest.mark.parametrize(
    ("number", "status"),
    [
        ("1.10", 201),
        ("1e2", 201),
        ("12345678901234567890123", 201),
        ("0.12345678901234567890123", 400),
        ("1e-999", 400),
    ],
)
def test_a_constant_that_would_be_rounded_is_refused(gateway, number, status):
    body = f'{{"name": "exact", "actionType": "enrich", "actionConfig": {{"set": {{"n": {number}}}}}}}'
    response = gateway.request("POST", "/pipelines", data=body)
    assert response.status_code == status
    assert ("write it as a string" in response.text) == (status == 400)
