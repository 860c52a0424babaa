"""Who gets in, and that a refused request changes nothing."""

import socket

import pytest

from social_harness._inbox import Login
from tests.inbox.conftest import URL, options, stored, visiting, words
from tests.inbox.scenes import leave_request, new_home

pytestmark = pytest.mark.realtime

PAGES = "/", "/version", "/meetings", "/history", "/history/0", "/history/0/audit", "/health", "/turns/0"


async def approval_of(visitor, id):
    return {"decision": "approve", "times": options(await visitor.get(f"/approvals/{id}"), "times")}


async def test_every_page_needs_a_login(home):
    id = leave_request(home, "Secret merger")
    before = stored(home)
    async with visiting(home, signed_in=False) as stranger:
        for path in (*PAGES, f"/approvals/{id}"):
            reply = await stranger.get(path)
            assert reply.status_code == 303 and reply.headers["location"].startswith("/login?")
        assert "Ben" not in (await stranger.get("/login")).text
        for password in "", "wrong", "é" * 5000:
            reply = await stranger.sign_in(password)
            assert reply.status_code == 403 and "not the password" in words(reply)
        reply = await stranger.send_form(f"/approvals/{id}", {"decision": "deny"})
        assert reply.status_code == 403 and "not signed in" in words(reply)
    assert stored(home) == before


async def test_a_password_is_read_as_people_type_it_and_is_not_stored(home):
    password = Login(home, home.principal()).password
    async with visiting(home, signed_in=False) as visitor:
        assert (await visitor.sign_in(f" {password.upper().replace('-', ' ')}\n")).status_code == 303
    assert not any(password[:9].encode() in path.read_bytes() for path in home.path.glob("*.*"))


async def test_a_session_outlasts_a_restart_but_not_a_new_password_or_signing_out(home, tmp_path):
    async with visiting(home) as first:
        cookies, token = first.cookies, first.token

    async def is_signed_in(home):
        async with visiting(home, signed_in=False) as again:
            again.cookies = cookies
            return (await again.get("/")).status_code == 200

    assert await is_signed_in(home) and not await is_signed_in(new_home(tmp_path / "other"))
    async with visiting(home, signed_in=False) as again:
        again.cookies, again.token = cookies, token
        await again.send_form("/logout", {})
        assert (await again.get("/")).status_code == 303
    Login(home, home.principal(), afresh=True)
    assert not await is_signed_in(home)


@pytest.mark.parametrize("wanted", ["//evil.example", "/\\evil.example", "https://evil.example", "/\t/evil"])
async def test_signing_in_leads_only_to_our_own_pages(home, wanted):
    async with visiting(home) as visitor:
        assert (await visitor.get("/login", params={"next": wanted})).headers["location"] == "/"
        assert (await visitor.get("/login?next=/approvals/0a")).headers["location"] == "/approvals/0a"


@pytest.mark.parametrize(
    ("fields", "headers", "status", "why"),
    [
        ({"token": ""}, {}, 403, "did not come from this inbox"),
        ({"token": "é"}, {}, 403, "did not come from this inbox"),
        ({}, {"Origin": "https://evil.example"}, 403, "another site"),
        ({}, {"Origin": "http://127.0.0.1:9999"}, 403, "another site"),
        ({}, {"Origin": "null"}, 403, "another site"),
        ({}, {"Sec-Fetch-Site": "cross-site"}, 403, "another site"),
        ({}, {"Host": "evil.example:8471", "Origin": "http://evil.example:8471"}, 421, "that name"),
        ({}, {"Host": "127.0.0.1.evil.example"}, 421, "that name"),
        ({}, {"Host": "evil.example@127.0.0.1"}, 421, "that name"),
        ({}, {"Host": "["}, 421, "that name"),
        ({"padding": "x" * 3_000_000}, {}, 413, "at most"),
        ({"decision": "maybe"}, {}, 422, "Approve or Deny"),
        ({"times": []}, {}, 422, "at least one time"),
        ({"times": ['"2040-01-01T09:00:00Z"']}, {}, 422, "not on offer"),
    ],
)
async def test_a_forged_or_faulty_request_is_refused_and_changes_nothing(home, fields, headers, status, why):
    id = leave_request(home)
    before = stored(home)
    async with visiting(home) as visitor:
        form = await approval_of(visitor, id) | fields
        reply = await visitor.send_form(f"/approvals/{id}", form, headers=headers)
    assert (reply.status_code, why in words(reply), stored(home)) == (status, True, before)


async def test_opening_a_link_changes_nothing(home):
    id = leave_request(home)
    before = stored(home)
    async with visiting(home) as visitor:
        query = {"token": visitor.token, **await approval_of(visitor, id)}
        for path in (*PAGES, f"/approvals/{id}", "/logout"):
            for method in "GET", "HEAD":
                reply = await visitor.request(method, path, params=query)
                assert "frame-ancestors 'none'" in reply.headers["content-security-policy"]
        assert (await visitor.get("/")).status_code == 200
    assert stored(home) == before


@pytest.mark.parametrize("second", ["approve", "deny"])
async def test_a_second_submission_is_refused_and_the_first_stands(home, second):
    id = leave_request(home)
    async with visiting(home) as visitor:
        form = await approval_of(visitor, id)
        assert (await visitor.send_form(f"/approvals/{id}", form | {"times": form["times"][:1]})).is_redirect
        before = stored(home)
        reply = await visitor.send_form(f"/approvals/{id}", form | {"decision": second})
    assert (reply.status_code, "not waiting any more" in words(reply), stored(home)) == (409, True, before)


async def test_an_expired_request_cannot_be_approved(home):
    id = leave_request(home, hours=-1)
    before = stored(home)
    async with visiting(home) as visitor:
        reply = await visitor.send_form(f"/approvals/{id}", {"decision": "approve"})
    assert (reply.status_code, "expired" in words(reply), stored(home)) == (409, True, before)


async def test_behind_a_proxy_the_public_name_counts_and_the_cookie_is_secure(home):
    id = leave_request(home)
    async with visiting(home, "https://inbox.example.org") as visitor:
        assert [cookie.secure for cookie in visitor.cookies.jar] == [True]
        assert (await visitor.get("/", headers={"Host": "example.org"})).status_code == 421
        reply = await visitor.send_form(
            f"/approvals/{id}", {"decision": "deny"}, headers={"Host": URL.removeprefix("http://")}
        )
        assert reply.is_redirect and not home.approvals.waiting()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--listen 0.0.0.0:0", "in the clear"),
        ("--listen [::]:0 --url https://inbox.example.org", "in the clear"),
        ("--listen 0.0.0.0:0 --proxy", "must know the address"),
        ("--proxy --url http://inbox.example.org", "must be https://"),
        ("--proxy --url https://example.org/inbox", "no path"),
        ("--listen nowhere", "not an address to listen on"),
        ("--listen 127.0.0.1:99999", "not an address to listen on"),
        ("--tls-cert missing.pem", "missing.pem"),
        ("--tls-key key.pem", "needs --tls-cert"),
    ],
)
def test_it_listens_on_loopback_unless_it_has_tls_or_a_proxy(cli, home, flags, cause):
    result = cli("inbox", "--home", home.path, *flags.split())
    assert result.code == 2 and cause in result.err


def test_a_port_that_is_taken_is_named(cli, home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("inbox", "--home", home.path, "--listen", taken.getsockname()[1])
    assert result.code == 2 and "--listen" in result.err


def test_the_password_can_be_printed_again(cli, home):
    assert (
        cli("inbox", "--password", "--home", home.path).out.strip() == Login(home, home.principal()).password
    )
