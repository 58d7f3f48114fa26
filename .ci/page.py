"""The part of .ci/page that drives the browser: page.py GPUTIME [REPORT PNG]."""

import contextlib
import json
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile

from playwright.sync_api import expect, sync_playwright

import page_reports as reports

OLD_REPORT = pathlib.Path(__file__).resolve().parent.parent / "gputime-cli/tests/fixtures/v1-report.json"
FIGURE = re.compile(r"[?*~≤≥≈]*\d[\d.]*(?:%| (?:[nµm]?s|[KMGT]?i?B|[kMGTP]?(?:B|FLOP)/s)(?![\w/]))")
TAGS = set(
    "html head meta title link style body header nav a main noscript section script h1 h2 h3 h4 p div span "
    "b i small ul li dl dt dd svg rect table thead tbody tr th td button input label figure figcaption".split()
)
ROWS = ".table tbody tr[aria-rowindex]"

# Each element that is not one of the page's own, or that could run or fetch something.
STRANGERS = """tags => [...document.querySelectorAll('*')].filter(it => !tags.includes(it.localName)
    || it.getAttributeNames().some(name => /^(on|src)/.test(name))
    || !/^(#[a-z-]+|data:,|)$/.test(it.getAttribute('href') ?? '')).map(it => it.outerHTML.slice(0, 200))"""

# The text of the details of every row of every list, and of every frame of every flame graph.
EVERYTHING = """() => {
    const found = [], each = (within, css, visit) => [...within.querySelectorAll(css)].forEach(visit);
    for (const table of document.querySelectorAll('.table')) {
        const read = () => each(table, 'tr[aria-rowindex]', row => {
            row.click();
            found.push(table.querySelector('.detail').innerText);
        });
        if (!table.querySelector('[aria-label=List]')) read();
        each(table, '[aria-label=List] input', list => { list.click(); read(); });
    }
    each(document, '.flames input', time => {
        time.click();
        each(document, '.frame', frame => found.push(frame.title));
    });
    each(document, '.summary, li', it => found.push(it.innerText));
    return found;
}"""


def gputime(*arguments, code=0):
    """A report among the arguments is saved first."""
    words = []
    for index, argument in enumerate(arguments):
        if isinstance(argument, dict):
            # `merge` shows the names of its files.
            argument, text = f"<img src=x onerror=alert({index})>.json", json.dumps(argument)
            pathlib.Path(argument).write_text(text)
        words.append(argument)
    ran = subprocess.run([COMMAND, *words], capture_output=True, encoding="utf-8")
    assert ran.returncode == code, ran.stderr
    return ran.stdout


@contextlib.contextmanager
def opened(*arguments, code=0, width=1280, **options):
    gputime(*arguments, "-o", "page.html", code=code)
    address = pathlib.Path("page.html").resolve().as_uri()
    context = BROWSER.new_context(viewport={"width": width, "height": 900}, offline=True, **options)
    page, faults = context.new_page(), []
    page.on("request", lambda it: it.url == address or faults.append(f"a request for {it.url}"))
    page.on("console", lambda it: faults.append(f"in the console: {it.text}"))
    page.on("pageerror", lambda it: faults.append(f"an error: {it}"))
    page.on("dialog", lambda it: (faults.append(f"a dialog: {it.message}"), it.dismiss()))
    page.goto(address)
    try:
        yield page
        faults += page.evaluate(STRANGERS, list(TAGS))
        expect(page.locator("script")).to_have_count(2)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, "the page scrolls sideways"
    finally:
        context.close()
        assert not faults, faults


def names(section):
    return section.locator(f"{ROWS} td:first-child")


def frame(page, name):
    return page.locator(f'.frame[title^="{name}:"]')


def share_of_view(page, name):
    return frame(page, name).bounding_box()["width"] / page.locator(".graph").bounding_box()["width"]


def choose(section, option):
    section.get_by_role("radio", name=option, exact=True).check()


def check_flame_graph():
    with opened("report", reports.small()) as page:
        expect(page.locator("h1")).to_have_text("Limited by launching")
        expect(page.locator(".key li")).to_have_text(["Kernels 30%", "Copies 3.3%", "Awaiting a launch 50%", "Long gaps 17%"])
        flames = page.locator("#flame-graph")
        assert abs(share_of_view(page, "attn") - 50 / 120) < 0.01
        frame(page, "attn").click()
        assert abs(share_of_view(page, "softmax") - 40 / 50) < 0.01
        expect(frame(page, "mlp")).to_have_count(0)
        expect(flames.locator("h3")).to_have_text("attn")
        flames.get_by_text("Reset zoom").click()
        frame(page, "mlp").hover()
        expect(flames.locator(".readout")).to_have_text("mlp: 30.00 ms · 25%")

        choose(flames, "Host")
        expect(frame(page, "step")).to_have_attribute("title", re.compile("200.0 ms.*callees"))
        assert share_of_view(page, "worker") < share_of_view(page, "step") < 1
        choose(flames, "Idle")
        assert frame(page, "rope").bounding_box()["y"] == frame(page, "step").bounding_box()["y"]


def check_tables():
    with opened("report", reports.small()) as page:
        calls, kernels = page.locator("#calls"), page.locator("#kernels-and-copies")
        calls.get_by_role("button", name="host", exact=True).click()
        expect(names(calls)).to_have_text(["step", "worker", "attn", "rope", "mlp", "load"])
        calls.get_by_role("button", name="host").click()
        expect(names(calls)).to_have_text(["load", "step", "mlp", "attn", "rope", "worker"])
        calls.get_by_text("Collapse all").click()
        expect(names(calls)).to_have_text(["load", "step"])
        calls.get_by_role("searchbox").fill("ROPE")
        expect(names(calls)).to_have_text(["step", "attn", "rope"])
        choose(calls, "Host")
        expect(calls.locator(ROWS).last.locator("td")).to_have_text(
            ["rope", "201", "20.00 ms", "10.00 ms", "3", "40%", "15%", "5.0%", "10%", "30%"]
        )
        names(calls).last.click()
        chart = calls.locator("figure").first
        expect(chart.locator(".plot i")).to_have_count(4)
        expect(chart.locator("dd")).to_have_text(["50.00 µs", "52.00 µs", "75.00 µs", "75.00 µs", "50.00 µs"])

        choose(kernels, "By path")
        expect(kernels.locator("td.flag")).to_have_text(["underfilled", "", "pageable", ""])
        expect(kernels.locator(ROWS).last).to_contain_text("78.64 GB/s (16%)")
        names(kernels).first.click()
        expect(kernels.locator(".detail td:first-child")).to_have_text(["8x1x1", "4x2x1"])
        expect(names(page.locator("#memory")).first).to_have_text("attn")


def check_keyboard():
    with opened("report", reports.small()) as page:
        focused = page.locator(":focus")

        def press(*keys):
            for key in keys:
                page.keyboard.press(key)

        def tab_to(css):
            for _ in range(40):
                press("Tab")
                ring = "it => getComputedStyle(it.type === 'radio' ? it.nextSibling : it).outlineStyle"
                assert focused.evaluate(ring) != "none"
                if focused.evaluate("(it, css) => it.matches(css)", css):
                    return
            raise AssertionError(f"Tab does not reach {css}")

        tab_to(".flames input")
        press("ArrowRight")
        expect(frame(page, "worker")).to_contain_text("400.0 ms")
        press("ArrowLeft", "Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Enter")
        assert share_of_view(page, "mlp") > 0.99
        press("Escape")
        expect(focused).to_contain_text("step")

        calls = page.locator("#calls")
        tab_to("#calls [type=search]")
        page.keyboard.type("e")
        tab_to("#calls th button")
        press("Enter")
        expect(names(calls)).to_have_text(["step", "attn", "rope", "worker"])
        tab_to("#calls tr")
        press("ArrowDown", "ArrowLeft")
        expect(names(calls)).to_have_text(["step", "attn", "worker"])
        press("ArrowRight", "ArrowRight", "Enter")
        expect(calls.locator("h3")).to_have_text("rope")
        press("Escape")
        expect(calls.locator(".detail")).to_be_hidden()
        tab_to("#memory tr")


def check_dark_and_narrow():
    brightness = "it => ['backgroundColor', 'color'].map(key => +getComputedStyle(it)[key].match(/\\d+/)[0])"
    for scheme in ["light", "dark"]:
        with opened("report", reports.small(), color_scheme=scheme, width=360) as page:
            frame(page, "attn").click()
            paper, ink = page.locator("body").evaluate(brightness)
            assert (ink - paper if scheme == "dark" else paper - ink) > 180, (scheme, paper, ink)


def check_marks():
    """The figures of each line of the table are together somewhere on the page, with the same marks."""
    seen = set()
    for report in [reports.marked(sample=1), reports.marked(sample=8), json.loads(OLD_REPORT.read_text())]:
        with opened("report", report) as page:
            places = [set(FIGURE.findall(text)) for text in page.evaluate(EVERYTHING)]
            legend = page.locator(".legend dt").all_inner_texts()
        for line in gputime("report", report).splitlines():
            figures = set(FIGURE.findall(line))
            assert any(figures <= place for place in places), f"not on the page: {line}"
            seen |= set("".join(figures)) & set(legend)
    assert seen == set("≤≥≈~*?"), seen
    with opened("report", reports.marked(sample=8)) as page:
        expect(frame(page, "doubtful").locator("span")).to_contain_text("~≤50.00 ms")
        expect(page.locator("#calls").locator(ROWS).nth(2)).to_contain_text("*~30.00 ms")
    with opened("report", reports.marked(sample=8) | dict(skipped=None)) as page:
        expect(page.locator("h1")).to_have_text("No verdict")
        expect(page.locator(".totals")).to_contain_text("≥483.0 ms")
        expect(page.locator(".stack")).to_have_count(0)


def check_hostile_names():
    old, new = reports.hostile(), reports.hostile(scale=2)
    commands = [("report", old, "--filter", "<"), ("report", old), ("merge", old, new)]
    commands += [("diff", old, new, "--by", by) for by in ["function", "path", "group", "operation"]]
    for command in commands + [("diff", old, reports.small())]:
        is_slower = command[0] == "diff" and "--by" in command
        with opened(*command, code=int(is_slower), width=600) as page:
            text = "\n".join([*page.evaluate(EVERYTHING), page.locator("main").text_content()])
            for name in reports.HOSTILE:
                shown = r"a\u{2028}b\u{202e}c\u{0}d\u{1b}[31m" if "\0" in name else name
                assert shown in text, f"{command[0]} does not show {shown}"
            assert not re.search("[\0\x1b\u2028\u202e]", text)
            if command[0] == "merge":
                expect(page.locator("#processes")).to_contain_text("<img src=x onerror=alert(2)>.json")


def check_4096_rows():
    with opened("report", reports.large()) as page:
        assert page.locator("*").count() < 20_000, "it drew everything at once"
        page.locator(".frame.bundle").last.click()
        page.locator(".frame.bundle:not(.caller)").last.click()
        expect(frame(page, "layer_0")).to_be_visible()
        calls = page.locator("#calls")
        calls.locator("th button").nth(2).click()
        expect(names(calls).nth(1)).to_have_text("layer_4094")
        drawn = names(calls).count()
        calls.locator(".scroll").evaluate("it => it.scrollTo(0, it.scrollHeight)")
        expect(names(calls).nth(drawn)).to_have_text(f"layer_{4095 - drawn}")
        calls.locator(ROWS).first.press("End")
        expect(page.locator(":focus td").first).to_have_text("layer_0")
        page.keyboard.press("Enter")
        expect(calls.locator("h3")).to_have_text("layer_0")
        assert names(calls).count() < 500, "it drew every row on the way"
        for _ in range(12):
            page.keyboard.press("PageUp")
        expect(page.locator(":focus td").first).to_have_text("layer_120")
        expect(page.locator(":focus")).to_be_in_viewport()
        page.keyboard.press("Home")
        page.keyboard.press("ArrowLeft")
        expect(names(calls)).to_have_text(["all"])
        calls.locator("[type=search]").fill("layer_2048")
        expect(names(calls)).to_have_text(["all", "layer_2048"])


def check_old_report():
    with opened("report", OLD_REPORT) as page:
        expect(page.get_by_role("radio", name="Idle")).to_be_disabled()
        expect(page.locator("#flame-graph")).to_contain_text("Idle time is absent")
        expect(frame(page, "step")).to_contain_text("≤378.0 µs")
        expect(page.locator("#calls [aria-label=Columns] label")).to_have_text(["Totals", "Per call", "Rates"])
        expect(page.locator("#memory")).to_have_count(0)
        assert "idle" not in page.locator(".summary").inner_text().lower()


def check_diff():
    old, new = reports.small(), reports.small(attn_ms=60, mlp_ms=20, last="fetch")
    new["devices"][0]["name"] = "Another GPU"
    with opened("diff", old, new, code=1) as page:
        expect(page.locator("h1")).to_contain_text("1 regression above 5%")
        expect(page.locator(".warning")).to_contain_text("the device differs")
        expect(page.locator("#added")).to_contain_text("fetch")
        expect(page.locator("#removed")).to_contain_text("load")
        zero = page.locator(".zero").first.bounding_box()["x"]
        slower, faster = (page.locator(f"tr.{word} .bar").bounding_box() for word in ["slower", "faster"])
        assert abs(slower["x"] - zero) < 2 and abs(faster["x"] + faster["width"] - zero) < 2
        assert abs(slower["width"] / faster["width"] - 0.2 / (1 / 3)) < 0.02
        expect(page.locator(".noise")).to_have_count(5)
        page.get_by_role("button", name="change", exact=True).click()
        expect(names(page).last).to_have_text("mlp")
        names(page).first.click()
        expect(page.locator("figure dl div:first-child dd")).to_have_text(["250.0 µs", "300.0 µs"])


def photograph(report, picture):
    """From the top to the call tree's eighth row."""
    with opened("report", report, width=1200) as page:
        last = page.locator("#calls").locator(ROWS).all()[:8][-1].bounding_box()
        clip = {"x": 0, "y": 0, "width": 1200, "height": last["y"] + last["height"]}
        page.screenshot(path=picture, clip=clip, full_page=True)


if __name__ == "__main__":
    COMMAND, *files = (pathlib.Path(path).resolve() for path in sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.chdir(folder)
        BROWSER = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-lcd-text"])
        if files:
            photograph(*files)
        else:
            for name, check in [item for item in globals().items() if item[0].startswith("check_")]:
                check()
                print(f"page: {name.removeprefix('check_').replace('_', ' ')}: ok", flush=True)
