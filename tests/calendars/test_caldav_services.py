"""CalDAV as hosted services are reported to speak it, played by scripted servers."""

import hashlib
import re
import shlex
import sys
from urllib.request import parse_http_list, parse_keqv_list

import httpx
import pytest

from social_harness import InputError
from social_harness.scheduling import CalDAV
from social_harness.scheduling._caldav._credentials import same_service
from tests.calendars.ics import vcalendar, vevent
from tests.calendars.server import web
from tests.calendars.test_calendar import WEEK

ICS = vcalendar(vevent("DTSTART:20270316T100000Z", "DURATION:PT1H"))
LOGIN_PAGE = 200, "<html>Log in</html>"


def multistatus(*responses):
    xmlns = 'xmlns="DAV:" xmlns:C="urn:ietf:params:xml:ns:caldav"'
    return 207, f"<multistatus {xmlns}>{''.join(responses)}</multistatus>"


def found(path, properties):
    return f"<response><href>{path}</href><propstat><prop>{properties}</prop></propstat></response>"


def failed(path, status):
    return f"<response><href>{path}</href><status>HTTP/1.1 {status} No</status></response>"


def collection(path, component="VEVENT", more=""):
    takes = "<{0}><C:comp name='{1}'/></{0}>".format("C:supported-calendar-component-set", component)
    return found(path, f"<resourcetype><collection/><C:calendar/></resourcetype>{takes}{more}")


def service(asked, *, home="/home/", listed="", given="", more=""):
    """A user with a task list and a calendar, in which there is one event."""
    work, tasks = collection("/home/work/", more=more), collection("/home/tasks/", "VTODO")
    event = found("/home/work/a.ics", f'<getetag>"1"</getetag><C:calendar-data>{ICS}</C:calendar-data>')
    if asked.method == "REPORT":
        return multistatus(event, given)
    return {
        "/dav/": multistatus(
            found("/dav/", "<current-user-principal><href>/ada/</href></current-user-principal>")
        ),
        "/ada/": multistatus(
            found("/ada/", f"<C:calendar-home-set><href>{home}</href></C:calendar-home-set>")
        ),
        "/home/": multistatus(work, tasks),
        "/home/tasks/": multistatus(tasks),
        "/home/work/": multistatus(work, event, listed),
        "/.well-known/caldav": (301, "", {"Location": "/dav/"}),
    }.get(asked.path, (404, ""))


def busy(url, *login, **options):
    return len(CalDAV(url, *login, **options).busy(*WEEK))


@pytest.mark.parametrize(
    ("path", "front"),
    [
        ("/", LOGIN_PAGE),
        ("/", (404, "")),
        ("/", (302, "", {"Location": "ftp://127.0.0.1/login"})),
        ("/", multistatus(found("/", ""))),
        ("/nextcloud/", (405, "")),
    ],
)
def test_a_front_page_leads_to_the_calendar_and_not_to_the_task_list(path, front):
    with web(lambda asked: front if asked.path == path else service(asked)) as server:
        assert busy(server.url + path) == 1


@pytest.mark.parametrize(("path", "cause"), [("/home/tasks/", "list of tasks"), ("/home/wrok/", "404")])
def test_a_wrong_address_does_not_lead_to_another_calendar(path, cause):
    with web(service) as server, pytest.raises(InputError, match=cause):
        CalDAV(server.url + path)


def test_a_wrong_password_behind_a_front_page_is_named():
    with (
        web(lambda asked: LOGIN_PAGE if asked.path == "/" else (401, "")) as server,
        pytest.raises(InputError, match="password"),
    ):
        CalDAV(server.url, "ada", "wrong")


@pytest.mark.parametrize(
    ("given", "alone", "count"),
    [
        (failed("/home/work/b.ics", 404), None, 1),
        ("", (404, ""), 1),
        ("", (200, ICS.replace("0316", "0317").replace("one", "two")), 2),
        ("", (403, ""), None),
        (failed("/home/work/b.ics", 500), (500, ""), None),
    ],
)
def test_a_listed_event_is_dropped_only_if_the_server_says_that_it_is_gone(given, alone, count):
    listed = found("/home/work/b.ics", '<getetag>"2"</getetag>')
    with web(lambda a: alone if a.method == "GET" else service(a, listed=listed, given=given)) as server:
        if count:
            assert busy(f"{server.url}/home/work/") == count
        else:
            with pytest.raises(InputError, match=r"b\.ics: the server answered"):
                CalDAV(f"{server.url}/home/work/")


def test_a_list_that_is_cut_short_is_an_error():
    with (
        web(lambda asked: service(asked, listed=failed("/home/work/", 507))) as server,
        pytest.raises(InputError, match="507"),
    ):
        CalDAV(f"{server.url}/home/work/")


def test_a_home_on_another_host_of_the_service_is_followed():
    with web(lambda asked: service(asked, home=f"http://localhost:{server.server_port}/home/")) as server:
        assert busy(f"{server.url}/dav/", "ada", "secret") == 1
    assert server.asked[-1].headers["host"].startswith("localhost")


def test_a_home_on_another_service_is_not_asked():
    with (
        web(service) as other,
        web(lambda asked: service(asked, home=f"{other.url}/home/")) as server,
        pytest.raises(InputError, match="if you trust"),
    ):
        CalDAV(server.url, "ada", "secret")
    assert other.asked == []


@pytest.mark.parametrize(
    ("given", "other", "same"),
    [
        ("https://caldav.icloud.com", "https://p42-caldav.icloud.com:443", True),
        ("https://example.co.uk", "https://dav.example.co.uk:2080", True),
        ("https://caldav.icloud.com", "http://p42-caldav.icloud.com", False),
        ("https://caldav.icloud.com", "http://caldav.icloud.com", False),
        ("https://caldav.icloud.com", "https://icloud.com.example.org", False),
        ("https://caldav.icloud.com", "https://noticloud.com", False),
        ("https://ada.co.uk", "https://ben.co.uk", False),
        ("https://ada.duckdns.org", "https://ben.duckdns.org", False),
        ("https://10.1.0.1", "https://10.2.0.1", False),
        ("https://caldav.icloud.com", "http://localhost", False),
        ("http://localhost", "http://example.org", False),
    ],
)
def test_which_addresses_may_see_the_credentials(given, other, same):
    assert same_service(httpx.URL(given), httpx.URL(other)) == same


def digest(asked, algorithm="MD5"):
    def md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    scheme, _, rest = asked.headers.get("authorization", "").partition(" ")
    if scheme == "Digest":
        said = parse_keqv_list(parse_http_list(rest))
        secret, request = md5("ada", "dav", "secret"), md5(asked.method, asked.path)
        if said["response"] == md5(secret, "n", said["nc"], said["cnonce"], "auth", request):
            return service(asked)
    return 401, "", {"WWW-Authenticate": f'Digest realm="dav",qop="auth",nonce="n",algorithm={algorithm}'}


def test_digest_is_used_from_the_moment_that_the_server_asks_for_it():
    with web(digest) as server:
        assert busy(f"{server.url}/dav/", "ada", "secret") == 1
        assert sum("Basic" in asked.headers.get("authorization", "") for asked in server.asked) == 1
        with pytest.raises(InputError, match="password"):
            CalDAV(f"{server.url}/dav/", "ada", "wrong")
    with (
        web(lambda asked: digest(asked, "ROT13")) as server,
        pytest.raises(InputError, match="kind of Digest"),
    ):
        CalDAV(f"{server.url}/dav/", "ada", "secret")


def python(program):
    return [sys.executable, "-ISc", program]


async def test_a_token_is_kept_until_the_server_turns_it_down(tmp_path, caplog):
    caplog.set_level("DEBUG")
    runs, valid = tmp_path / "the runs", "Bearer s3cret1"
    command = shlex.join(python(f"f = open({str(runs)!r}, 'a'); f.write('x'); print(f's3cret{{f.tell()}}')"))
    with web(
        lambda asked: service(asked) if asked.headers["authorization"] == valid else (401, "")
    ) as server:
        calendar = CalDAV(f"{server.url}/dav/", token_command=command)
        await calendar.refresh()
        assert runs.read_text() == "x"
        valid = "Bearer s3cret2"
        await calendar.refresh()
        valid = "none"
        with pytest.raises(InputError, match="token") as error:
            await calendar.refresh()
    assert runs.read_text() == "xxx" and "s3cret" not in caplog.text + str(error.value)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("no-such-program s3cret", "cannot run"),
        ("echo 's3cret", "quotation marks"),
        (python("raise SystemExit('s3cret')"), "status 1"),
        (python("print('Your token is: s3cret')"), "printed no token"),
        (python("import time; time.sleep(9)"), "took more than"),
    ],
)
def test_a_token_command_that_fails_is_named_and_not_quoted(command, cause, monkeypatch):
    if "took" in cause:
        monkeypatch.setattr("social_harness.scheduling._caldav._credentials.TOKEN_TIMEOUT_S", 0.1)
    with web(service) as server, pytest.raises(InputError, match=re.escape(cause)) as error:
        CalDAV(server.url, token_command=command)
    assert "s3cret" not in str(error.value) and server.asked == []
