"""Each source of AWS credentials, against mocks on loopback. botocore checks the signatures."""

import datetime
import hashlib
import json
import re
import time
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
from helpers import hashes, tensorctl
from remote_models import failure, write_model
from remote_servers import Reply, ranged, s3_error

URL = "s3://bucket/model.safetensors"


def signer_of(request, service="s3"):
    """The id of the key, whose secret is that id and "-secret"."""
    from botocore.auth import S3SigV4Auth, SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    pattern = r"AWS4-HMAC-SHA256 Credential=(.*?)/\d+/(.*?)/.*SignedHeaders=(.*), Signature=(.*)"
    key, region, names, signature = re.fullmatch(pattern, request.headers["authorization"]).groups()
    signed = {name: request.headers[name] for name in names.split(";")}
    theirs = AWSRequest(request.method, f"http://{signed['host']}{request.target}", signed, request.body)
    theirs.context["timestamp"] = signed["x-amz-date"]
    auth = (S3SigV4Auth if service == "s3" else SigV4Auth)(Credentials(key, f"{key}-secret"), service, region)
    assert auth.signature(auth.string_to_sign(theirs, auth.canonical_request(theirs)), theirs) == signature
    return key


def in_seconds(seconds):
    return (datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def temporary(key, seconds=3600, token="Token"):
    fields = {"AccessKeyId": key, "SecretAccessKey": f"{key}-secret", token: f"{key}-token"}
    return fields | {"Expiration": in_seconds(seconds)}


@pytest.fixture
def s3(serve, monkeypatch, tmp_path):
    write_model("model.safetensors")
    content = Path("model.safetensors").read_bytes()
    server = serve(lambda request: ranged(request, content, '"1"'))
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    monkeypatch.setenv("HOME", str(tmp_path))
    return server


def used(s3):
    s3.requests.clear()
    tensorctl("inspect", URL)
    return signer_of(s3.requests[0]), s3.requests[0].headers.get("x-amz-security-token")


def test_variables_come_before_profiles(s3, monkeypatch):
    Path("aws-credentials").write_text(
        "# a comment\n[default]\naws_access_key_id=usual\naws_secret_access_key=usual-secret\n"
        "[work]\r\naws_access_key_id = work\r\naws_secret_access_key = work-secret\r\naws_session_token = a=b\r\n"
    )
    Path("aws-config").write_text(
        f"[profile work]\ns3 =\n  region = nested\nregion = eu-north-1\nservices = own\n"
        f"[services own]\ns3 =\n  endpoint_url = {s3.url}/below\n"
    )
    assert used(s3) == ("usual", None)
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert used(s3) == ("work", "a=b")
    assert "/eu-north-1/" in s3.requests[0].headers["authorization"]
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "variable")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "variable-secret")
    assert used(s3) == ("variable", None)
    monkeypatch.setenv("AWS_PROFILE", "absent")
    assert "AWS profile" in failure("inspect", URL)


def test_a_process_gives_them(s3):
    Path("found.json").write_text(json.dumps({"Version": 1} | temporary("process", token="SessionToken")))
    Path("aws-config").write_text("[default]\ncredential_process = cat found.json\n")
    assert used(s3) == ("process", "process-token")
    Path("found.json").write_text("half-secret")
    assert "half-secret" not in failure("inspect", URL)


def test_a_role_is_assumed_with_a_profile_or_a_web_identity(s3, serve, monkeypatch):
    def answer(request):
        form = dict(parse_qsl(request.body.decode()))
        caller = signer_of(request, "sts") if form["Action"] == "AssumeRole" else form["WebIdentityToken"]
        fields = temporary(f"{form['RoleArn']}-by-{caller}", token="SessionToken")
        return Reply(body="".join(f"<{name}>{value}</{name}>" for name, value in fields.items()).encode())

    sts = serve(answer)
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", sts.url)
    Path("aws-config").write_text(
        "[default]\nrole_arn = reader\nsource_profile = me\n"
        "[profile me]\naws_access_key_id = me\naws_secret_access_key = me-secret\n"
    )
    assert used(s3) == ("reader-by-me", "reader-by-me-token")
    Path("identity").write_text("pod\n")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "identity")
    monkeypatch.setenv("AWS_ROLE_ARN", "job")
    assert used(s3)[0] == "job-by-pod"
    Path("identity").write_text("identity-secret")
    sts.answer = lambda request: s3_error(400, "InvalidIdentityToken", "identity-secret is bad")
    assert "InvalidIdentityToken: *** is bad" in failure("inspect", URL)


def test_a_single_sign_on_is_used(s3, serve, monkeypatch):
    fields = {"accessKeyId": "sso", "secretAccessKey": "sso-secret", "sessionToken": "t", "expiration": 4 * 10**12}
    portal = serve(lambda request: Reply(body=json.dumps({"roleCredentials": fields}).encode()))
    monkeypatch.setenv("AWS_ENDPOINT_URL_SSO", portal.url)
    Path("aws-config").write_text("[default]\nsso_session = firm\nsso_account_id = 1\nsso_role_name = reader\n")
    assert "aws sso login" in failure("inspect", URL)
    cached = Path(".aws/sso/cache", hashlib.sha1(b"firm").hexdigest() + ".json")
    cached.parent.mkdir(parents=True)
    cached.write_text(json.dumps({"accessToken": "bearer", "expiresAt": in_seconds(60)}))
    assert used(s3) == ("sso", "t")
    assert portal.requests[0].headers["x-amz-sso_bearer_token"] == "bearer"


def test_the_instance_is_asked_unless_that_is_disabled(s3, serve, monkeypatch):
    def answer(request):
        if request.method == "PUT":
            return Reply(body=b"session")
        assert request.headers["x-aws-ec2-metadata-token"] == "session"
        return Reply(body=json.dumps(temporary("instance")).encode() if request.path.endswith("/role") else b"role")

    mock = serve(answer)
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", mock.url)
    tensorctl("inspect", URL)
    assert not mock.requests
    assert "authorization" not in s3.requests[0].headers
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
    assert used(s3) == ("instance", "instance-token")


@pytest.mark.parametrize("cause", ["the clock", "the server"])
def test_a_containers_credentials_are_renewed_during_a_run(s3, serve, monkeypatch, cause):
    def credentials(request):
        seconds = 2 if cause == "the clock" and request.number == 0 else 3600
        return Reply(body=json.dumps(temporary(f"key{request.number}", seconds)).encode())

    mock, plain = serve(credentials), s3.answer
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{mock.url}/credentials")
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN", "pass")

    def answer(request):
        if cause == "the clock" and request.number == 0:
            time.sleep(1.1)
        is_expired = cause == "the server" and request.number and "key0" in request.headers["authorization"]
        return s3_error(400, "ExpiredToken") if is_expired else plain(request)

    s3.answer = answer
    assert hashes(URL) == hashes("model.safetensors")
    assert (signer_of(s3.requests[0]), signer_of(s3.requests[-1])) == ("key0", "key1")
    assert [request.headers["authorization"] for request in mock.requests] == ["pass", "pass"]
