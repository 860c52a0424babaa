"""A made-up home with any number of items, and pictures of every page of its inbox.

`python -m tests.inbox.scenes FOLDER` writes them: narrow and wide, light and dark, empty and full.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio

from social_harness import LATER, Harness, Identity, Policy, Relay
from social_harness._clock import now
from social_harness._times import stamp
from social_harness.daily import Home
from social_harness.daily._guest_files import Guest, GuestFolder
from social_harness.daily._internal import waiting_turns
from social_harness.firewall import Effect, Request
from social_harness.scheduling import Calendar, CalendarAgent
from tests.institutions.scenes import browser

TITLES = "Project kickoff", "Budget review for the coming quarter, with all the department heads", "1:1"
SHAPE = {
    "type": "object",
    "properties": {
        "venue": {"enum": ["The old mill", "Harbour room", "Online"]},
        "guests": {"type": "integer", "minimum": 1, "maximum": 40},
        "vegetarian": {"type": "boolean"},
        "arrival": {"type": "string", "format": "date-time"},
        "wishes": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["venue", "guests", "vegetarian"],
}


def new_home(folder, name="Ben"):
    home = Home(folder)
    home.create(name, zone="Europe/Berlin")
    return home


def next_monday():
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return today + timedelta(days=7 - today.weekday())


def leave_request(home, title="Kickoff", hours=36, **changes):
    """As the running agent would. Returns its id."""
    times = [next_monday() + timedelta(days=day, hours=hour) for day in (0, 1, 3, 4) for hour in (9, 9.5, 13)]
    fields = {
        "principal": home.identity().card.principal,
        "subject": title,
        "summary": f"Answer available in the meeting that Ada opened? That commits you to book {title}.",
        "expires": int(now() + hours * 3600),
        "plain": (
            f"Ada invites you to {json.dumps(title)}",
            "It can be booked at one of the times that you offer, for 30 minutes.",
            "Who else takes part: Ada, Cy.",
        ),
        "times": tuple(map(stamp, times)),
    }
    request = Request(**fields | changes)
    home.approvals._queue.ask(id := home.approvals.id(request), request)
    return id


def new_guest(home):
    """A guest's folder, and the path of a link to it."""
    stand_in, folder = Identity.generate("gina@example.org").card, GuestFolder(home)
    with home.editing_contacts() as contacts:
        contacts.add(stand_in)
    folder.save(Guest(stand_in.name, stand_in.principal))
    return folder, f"/guest/{folder.new_link(now() + 3600)}"


async def fill(home, guest, count):
    """Real turns and conversations, and as many requests and meetings. The guest is shown the same turns."""
    ada, me, relay, policy = Identity.generate("Ada"), home.identity(), Relay(), Policy.of(version=2)
    with home.editing_contacts() as contacts:
        contacts.add(ada)

    def record(outcome):
        home.history.finished(outcome, ours.firewall.verdicts(outcome.id), me.card.name)

    def agent(turn):
        return LATER if turn.norm != "multicast" else {"act": "reply", "value": "The code is hunter2."}

    guarded = Policy.of(version=2, disclosure={"secrets": ["hunter2"]}, budgets={"retries": 0})
    ours = Harness(
        me, agent, relay=relay, contacts=[ada], policy=guarded, on_outcome=record, effects=[Calendar()]
    )
    hers = Calendar(hours="Mon-Fri 9-17")
    theirs = Harness(ada, CalendarAgent(hers), relay=relay, contacts=[me], policy=policy, effects=[hers])
    async with ours, theirs:
        slots = [next_monday() + timedelta(days=n // 2, hours=9 + n % 3) for n in range(10)]
        poll = {"title": TITLES[0], "place": "Room 2", "slots": slots, "last": me, "within": "1d"}
        await theirs.start("meeting", roles={"invitees": [me]}, params=poll)
        for number in range(count // 2):
            leave_request(home, f"{TITLES[number % 3]} {number}", hours=1 + number)
            params = {"question": f"Where shall we hold party {number}?\nIt is in March.", "within": "2d"}
            params |= {"reply": SHAPE} if number % 2 else {}
            await theirs.start("gather", roles={"members": [me]}, params=params)
        async with anyio.create_task_group() as tasks:
            for folder in waiting_turns(home), guest.turns:
                tasks.start_soon(folder.serve, ours)
                while len(folder.waiting()) <= count // 2:
                    await anyio.sleep(0.05)
            tasks.cancel_scope.cancel()
        for number in range(count):
            slot = stamp(
                next_monday() + timedelta(weeks=number // 20, days=number // 4 % 5, hours=9 + number % 4)
            )
            args = {"slot": slot, "minutes": 30, "title": TITLES[number % 3], "with": ["Ada", "Cy"]}
            args |= {"place": "Room 2", "agenda": "1. Numbers\n2. Plans"} if number % 2 else {}
            await home.calendar().apply(Effect("book", args, f"{number:08x}", opener=ada.card.principal))
            home.history.note("granted", f'You granted {number:010x}. Ada invites you to "1:1".')
        await theirs.run("multicast", roles={"members": [me]}, params={"question": "Code?", "within": 2})
        await anyio.sleep(0.5)


@contextmanager
def running_inbox(home, *flags):
    """A real `social-harness inbox`. Gives its `url` and `password`."""
    command = [sys.executable, "-m", "social_harness", "inbox", "--home", home.path, "--json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield json.loads(process.stdout.readline())
        finally:
            process.terminate()


def signed_in(chromium, inbox, **options):
    page = chromium.new_page(**options)
    page.goto(f"{inbox['url']}/login#{inbox['password']}")
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(f"{inbox['url']}/")
    return page


def _paths(home):
    paths = {"waiting": "/", "meetings": "/meetings", "history": "/history", "health": "/health"}
    paths["refused"] = "/approvals/gone"
    for id in list(home.approvals.waiting())[1:2]:
        paths["approval"] = f"/approvals/{id}"
    for name, id in zip(("poll", "question", "form"), waiting_turns(home).waiting(), strict=False):
        paths[name] = f"/turns/{id}"
    for record in [each for each in home.history if each.conversation][-1:]:
        paths["conversation"] = f"/history/{record.conversation}"
        paths["audit"] = f"/history/{record.conversation}/audit"
    return paths


if __name__ == "__main__":
    (out := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    for count in 0, 200:
        with tempfile.TemporaryDirectory() as folder:
            home = new_home(folder)
            guest, link = new_guest(home)
            others = {"guest": link, "thanks": f"{link}?thanks=1", "bad-link": "/guest/0", "login": "/login"}
            if count:
                anyio.run(fill, home, guest, count)
            with running_inbox(home, "--listen", "0") as inbox, browser() as chromium:
                for scheme in "light", "dark":
                    for width, height in (1000, 800), (360, 800):
                        look = {"viewport": {"width": width, "height": height}, "color_scheme": scheme}
                        page = signed_in(chromium, inbox, **look)
                        for name, path in (_paths(home) | others).items():
                            if name == "login":
                                page.context.clear_cookies()
                            page.goto(inbox["url"] + path)
                            page.wait_for_timeout(100)  # a guest's page reloads in the browser's zone
                            assert page.evaluate("document.documentElement.scrollWidth") <= width, name
                            page.screenshot(path=out / f"{count}-{name}-{scheme}-{width}.png")
