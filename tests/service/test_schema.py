"""Whatever the OpenAPI description allows or forbids, the server does not fail on it."""

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.service.jobs import bearer, out_of_memory
from tests.support.server import DIAGNOSES, ROOT

OPERATIONS = [
    ("POST", DIAGNOSES),
    ("GET", DIAGNOSES),
    ("GET", "/api/v1/hosts"),
    ("GET", "/healthz"),
    ("GET", "/metrics"),
    *[("GET", f"{DIAGNOSES}/{{id}}{rest}") for rest in ("", "/files", "/lines", "/last-lines", "/seen-before")],
    ("GET", f"{DIAGNOSES}/{{id}}/case.zip"),
    ("PUT", f"{DIAGNOSES}/{{id}}/files"),
    *[("POST", f"{DIAGNOSES}/{{id}}{rest}") for rest in ("/files", "/reanalyse", "/resolution")],
    *[("DELETE", f"{DIAGNOSES}/{{id}}{rest}") for rest in ("", "/files", "/resolution")],
]


@pytest.fixture(scope="module")
def description(server):
    return server.http.get("/openapi.json").json()


def test_every_operation_is_tested_here_and_documented(description):
    described = [(method.upper(), path) for path, methods in description["paths"].items() for method in methods]
    assert sorted(described) == sorted(OPERATIONS)
    manual = (ROOT / "docs/api.md").read_text()
    assert [operation for operation in OPERATIONS if f"`{' '.join(operation)}`" not in manual] == []


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_no_server_error(server, description, method, path):
    operation = schemathesis.openapi.from_dict(description)[path][method]
    answer = server.upload(out_of_memory()).json()
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

    @settings(max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
    @given(case=cases, real_id=st.integers(0, 5))
    def check(case, real_id):
        if real_id and "{id}" in path:
            case.path_parameters = {"id": answer["id"]}
        if isinstance(case.query, dict) and "run" in case.query:
            case.query["wait"] = 0  # A run waits for more parts.
        response = case.call(base_url=server.url, headers=bearer(answer["delete_token"]))
        assert response.status_code < 500, server.log[-3000:]
        if response.status_code < 300:
            operation.validate_response(response)

    check()
    assert '"level": "error"' not in server.log
