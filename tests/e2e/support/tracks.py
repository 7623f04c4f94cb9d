"""The thread tracks and the flame chart of a page that a Browser has open. Times are in seconds."""

from selenium.webdriver.common.actions.action_builder import ActionBuilder

PLACE = """
    const [part, row, seconds] = arguments, {pane} = page.threads[part];
    const {left, top} = pane.canvas.getBoundingClientRect();
    return [left + pane.xOf(seconds * 1e9), top + pane.yOf(row) + ROW_HEIGHT / 2].map(Math.round);
"""
STATE_AT = """
    const [row, seconds] = arguments, {pane} = page.threads.list;
    const probe = document.createElement("canvas").getContext("2d");
    const pixel = (context, x, y) => String(context.getImageData(x, y, 1, 1).data);
    const painted = pixel(pane.canvas.getContext("2d"), pane.xOf(seconds * 1e9), pane.yOf(row) + 9);
    return page.threads.moments.data.states.find((state) => {
        probe.fillStyle = stateColour(state);
        probe.fillRect(0, 0, 1, 1);
        return pixel(probe, 0, 0) === painted;
    });
"""
STACKS = """
    const stacks = {};
    const visit = (frame, path) => {
        if (frame.selfShown) stacks[path.join(";")] = frame.selfShown;
        for (const child of frame.children) visit(child, [...path, child.name]);
    };
    visit(page.view.root, []);
    return stacks;
"""


class Tracks:
    def __init__(self, browser):
        self.driver, self.run = browser.driver, browser.run

    def titles(self):
        return self.run("return page.threads.list.rows.map(trackTitle)")

    def state_at(self, title, seconds):
        """The state whose colour is painted there."""
        return self.run(STATE_AT, self.titles().index(title), seconds)

    def stacks(self):
        """What the flame graph holds."""
        return self.run(STACKS)

    def range(self):
        return self.run("const {range: r} = page.threads; return r && [r.from / 1e9, r.to / 1e9]")

    def chart(self, row):
        script = """
            const [row] = arguments, {chart} = page.threads;
            return chart.boxesOf(row).map((b) => [chart.nameOf(row, b), b.from / 1e9, b.to / 1e9]);
        """
        return self.run(script, row)

    def _mouse(self, part, row, seconds, press=False, until=None):
        actions = ActionBuilder(self.driver, duration=0)
        mouse = actions.pointer_action
        mouse.move_to_location(*self.run(PLACE, part, row, seconds))
        if press:
            mouse.pointer_down()
            if until:
                mouse.move_to_location(*self.run(PLACE, part, row, until))
            mouse.pointer_up()
        actions.perform()

    def drag(self, start, end):
        self._mouse("list", 0, start, press=True, until=end)

    def click(self, title):
        self._mouse("list", self.titles().index(title), 1.1, press=True)

    def point_at_chart(self, row, seconds, click=False):
        self._mouse("chart", row, seconds, press=click)
