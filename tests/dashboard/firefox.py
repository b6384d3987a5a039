"""Drives a stock Firefox over WebDriver BiDi. Playwright drives only its own patched build."""

import json
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import aiohttp

from tests.harness.background import run
from tests.harness.waiting import until

PROGRAMS = ["firefox-esr", "firefox"]
ENTER = "\ue007"


class Firefox:
    def __init__(self, socket):
        self._socket, self.errors = socket, []
        self._command("session.new", capabilities={})
        self._command("session.subscribe", events=["log.entryAdded"])
        self._context = self._command("browsingContext.create", type="tab")["context"]  # The first tab has no focus.

    def _command(self, method, **params):
        run(self._socket.send_json({"id": 1, "method": method, "params": params}))
        while (message := run(self._socket.receive_json(timeout=60)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def _act(self, type_, actions):
        source = {"type": type_, "id": type_, "actions": actions}
        self._command("input.performActions", context=self._context, actions=[source])

    def open(self, url):
        self._command("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, script):
        outcome = self._command(
            "script.evaluate", expression=script, target={"context": self._context}, awaitPromise=True
        )
        assert outcome["type"] == "success", outcome
        return outcome["result"]

    def text(self):
        return self.evaluate("document.body.textContent")["value"]

    def sees(self, text):
        until(lambda: text in self.text(), what=self.text)

    def click(self, selector, text=""):
        script = f"""(() => {{
            const found = [...document.querySelectorAll({json.dumps(selector)})].find((each) =>
                each.textContent.includes({json.dumps(text)}) && !each.disabled && !each.closest("[inert]"));
            found?.scrollIntoView({{block: "center"}});
            return found;
        }})()"""
        shared_id = until(lambda: self.evaluate(script).get("sharedId"), what=self.text)
        origin = {"type": "element", "element": {"sharedId": shared_id}}
        press = [{"type": step, "button": 0} for step in ("pointerDown", "pointerUp")]
        self._act("pointer", [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}, *press])

    def type(self, text):
        self._act("key", [{"type": step, "value": key} for key in text for step in ("keyDown", "keyUp")])


def write_preferences(profile, proxy_port):
    """Firefox calls its makers' services as it starts. All but loopback goes to the proxy, so no call leaves."""
    preferences = {
        "network.proxy.type": 1,
        "network.proxy.failover_direct": False,
        "network.proxy.allow_bypass": False,
        "network.dns.disabled": True,
        "network.connectivity-service.enabled": False,
        "network.captive-portal-service.enabled": False,
    }
    for scheme in ("http", "ssl"):
        preferences |= {f"network.proxy.{scheme}": "127.0.0.1", f"network.proxy.{scheme}_port": proxy_port}
    lines = [f'user_pref("{name}", {json.dumps(value)});\n' for name, value in preferences.items()]
    (profile / "user.js").write_text("".join(lines))


@contextmanager
def firefox(profile, proxy_port):
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    assert program, "The dashboard's tests need firefox on PATH."
    write_preferences(profile, proxy_port)
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    address_file = profile / "WebDriverBiDiServer.json"

    async def connect(ws_host, ws_port):
        session = aiohttp.ClientSession()
        return session, await session.ws_connect(f"ws://{ws_host}:{ws_port}/session")

    with ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(command))
        stack.callback(process.terminate)
        address = until(lambda: address_file.exists() and address_file.read_text(), 60)
        session, socket = run(connect(**json.loads(address)))
        stack.callback(lambda: run(session.close()))
        yield Firefox(socket)
