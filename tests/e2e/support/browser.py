"""The flame graph page in headless Chromium, worked with the mouse and the keyboard."""

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.by import By

from support.profd import wait_until

FLAGS = [
    "--headless=new",
    "--no-sandbox",  # the tests run as root
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1400,900",
]

BOXES = """
    const {left, top} = page.flame.canvas.getBoundingClientRect();
    return page.flame.rows.flat().map(({frame, x, width}) => ({
        name: frame.name, depth: frame.depth, share: width / page.flame.width,
        x: left + x + width / 2, y: top + (frame.depth + 0.5) * ROW_HEIGHT}));
"""


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        for flag in FLAGS:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)
        self.run = self.driver.execute_script

    def open(self, address):
        self.driver.get("about:blank")
        self.driver.get(address)
        self.settle()

    def settle(self):
        """Waits until a graph is drawn and no request is under way."""
        busy = "page.live?.graphs.pending || page.live?.timelines.pending"
        wait_until(lambda: self.run(f"return !!page.view && !({busy})"))

    def errors(self):
        return [entry for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def row(self, depth):
        """The boxes at one depth, from left to right, with their shares of the width."""
        boxes = self.run(BOXES)
        return {box["name"]: round(box["share"], 2) for box in boxes if box["depth"] == depth}

    def box(self, name):
        return next(box for box in self.run(BOXES) if box["name"] == name)

    def colour(self, name):
        """What is painted near the top of a box."""
        script = """
            const {canvas} = page.flame, {left, top} = canvas.getBoundingClientRect();
            const [x, y] = [arguments[0].x - left, arguments[0].y - top - 8];
            return [...canvas.getContext("2d").getImageData(x, y, 1, 1).data];
        """
        return tuple(self.run(script, self.box(name))[:3])

    def table(self):
        script = "return [...byId('rows').rows].map(row => [...row.cells].map(c => c.textContent))"
        return self.run(script)

    def point(self, name, click=False):
        box = self.box(name)
        actions = ActionBuilder(self.driver, duration=0)
        actions.pointer_action.move_to_location(int(box["x"]), int(box["y"]))
        if click:
            actions.pointer_action.click()
        actions.perform()

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def drag(self, since, until, holding=None):
        """Drags over the timeline, between two times in seconds."""
        canvas = self.find("#timeline")
        left, right = (
            int(
                self.run(f"return page.live.timeline.xOf({time * 1000})") - canvas.rect["width"] / 2
            )
            for time in (since, until)
        )
        actions = webdriver.ActionChains(self.driver, duration=0)
        if holding:
            actions.key_down(holding)
        actions.move_to_element_with_offset(canvas, left, 0).click_and_hold()
        actions.move_to_element_with_offset(canvas, right, 0).release()
        if holding:
            actions.key_up(holding)
        actions.perform()
        self.settle()
