"""Chromium and Firefox behind one small interface. Both only open local files."""

import base64
import json
import socket
import time

from support import shell


class Browser:
    def wait_for(self, expression):
        deadline = time.monotonic() + 30
        while not (value := self.js(expression)):
            assert time.monotonic() < deadline, expression
            time.sleep(0.02)
        return value

    def click(self, selector, number=0):
        event = "new MouseEvent('click', {bubbles: true, cancelable: true})"
        self.js(f"document.querySelectorAll({json.dumps(selector)})[{number}].dispatchEvent({event})")

    def texts(self, selector):
        return self.js(f"[...document.querySelectorAll({json.dumps(selector)})].map(one => one.textContent.trim())")

    def overflowing(self, selector):
        """The texts of the elements that reach beyond the window."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.js(f"{found}.filter(e => e.getBoundingClientRect().right > innerWidth).map(e => e.outerHTML)")

    def printed(self, path):
        """The words on paper."""
        path.write_bytes(self.pdf())
        return " ".join(shell("pdftotext", "-raw", path, "-").out.split())


class Chromium(Browser):
    def __init__(self, playwright_browser):
        self._page = playwright_browser.new_page()

    def open(self, path, width=1280):
        self._page.set_viewport_size({"width": width, "height": 800})
        self._page.goto(path.as_uri())

    def js(self, expression):
        return self._page.evaluate(expression)

    def press(self, *keys):
        """Each is a character, or a name such as Enter."""
        for key in keys:
            self._page.keyboard.press(key)

    def reload(self):
        self._page.reload()

    def downloaded(self, action, folder):
        with self._page.expect_download() as download:
            action()
        download.value.save_as(path := folder / download.value.suggested_filename)
        return path

    def pdf(self):
        return self._page.pdf(format="A4", margin=dict.fromkeys(("left", "right", "top", "bottom"), "15mm"))


class Firefox(Browser):
    def __init__(self, program, folder):
        from marionette_driver.marionette import Marionette

        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        prefs = {"media.autoplay.default": 0, "network.dns.disabled": True, "media.cubeb.backend": "null"}
        prefs["security.fileuri.strict_origin_policy"] = False  # so that a test may record a linked file
        prefs |= {"browser.download.folderList": 2, "browser.download.dir": str(folder / "firefox downloads")}
        prefs["browser.download.alwaysOpenPanel"] = False
        (folder / "firefox downloads").mkdir()
        self._folder = folder
        self._driver = Marionette(
            port=port, bin=program, headless=True, prefs=prefs, workspace=str(folder), gecko_log=str(folder)
        )
        self._driver.start_session()

    def open(self, path, width=1280):
        """Its window cannot be as narrow as a phone, but a frame can."""
        frame = self._folder / "frame.html"
        frame.write_text(f'<iframe src="{path.as_uri()}" style="border: 0; width: {width}px; height: 700px"></iframe>')
        self._driver.navigate((path if width == 1280 else frame).as_uri())
        if width != 1280:
            self._driver.switch_to_frame(0)

    def js(self, expression):
        return self._driver.execute_script(f"return {expression}", sandbox=None)

    def press(self, *keys):
        codes = {"Enter": "\ue006", "ArrowLeft": "\ue012", "ArrowRight": "\ue014"}  # WebDriver's
        sequence = self._driver.actions.sequence("key", "keyboard")
        sequence.send_keys([codes.get(key, key) for key in keys]).perform()

    def reload(self):
        self._driver.refresh()

    def downloaded(self, action, folder):
        action()
        deadline = time.monotonic() + 30
        while not (whole := [path for path in self._folder.glob("firefox downloads/*.csv") if path.stat().st_size]):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return whole[0].rename(folder / whole[0].name)

    def pdf(self):
        return base64.b64decode(self._driver._send_message("WebDriver:Print", {}, key="value"))

    def close(self):
        self._driver.cleanup()
