// Conveniences. Every page works without them.

// A link can bring the password after a #, which browsers send to no server. Signing in still takes a click.
const password = document.querySelector("input[type=password]");
if (password && location.hash) {
  password.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
}

// A guest has no settings, so their browser says which time zone they are in.
const zones = document.querySelector("form[data-guess] select");
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (zones && zones.value !== zone && [...zones.options].some((option) => option.value === zone)) {
  const address = new URL(location);
  address.searchParams.set("zone", zone);
  location.replace(address);
}

for (const buttons of document.querySelectorAll(".tick-all")) {
  buttons.hidden = false;
  buttons.addEventListener("click", ({ target }) => {
    if (target.tagName !== "BUTTON") return;
    for (const box of buttons.parentNode.querySelectorAll("input")) box.checked = target.value === "all";
  });
}

// The list of what waits reloads when it has changed, but not from under somebody's keyboard.
const list = document.querySelector("[data-version]");
if (list) {
  setInterval(async () => {
    if (document.hidden || document.activeElement !== document.body) return;
    const reply = await fetch("/version").catch(() => null);
    if (reply?.ok && (await reply.text()) !== list.dataset.version) location.reload();
  }, 3000);
}
