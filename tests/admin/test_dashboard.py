"""The page, in Chromium."""

import asyncio
import re

from aiohttp import web
from playwright.async_api import expect

from proxy.cli.demo.model import Model
from proxy.cli.demo.wire import Reply
from tests.support.rig import CAT, LS


async def visit(page, rig):
    await page.goto(f"{rig.url}/_loopbreak/#token={rig.token}")


async def test_from_an_empty_page_to_a_stop_and_an_allow(page, watched, held):
    rig = await watched(lambda asked: Reply("Let me look.", [CAT if asked.steps else LS]))
    await visit(page, rig)
    await expect(page.get_by_text(f"export OPENAI_BASE_URL={rig.url}/v1")).to_be_visible()
    assert rig.token not in page.url

    agent = rig.agent()
    await agent.work(lambda name, arguments: "app.yaml" if arguments == LS[1] else "no such file\nsecond line")
    await expect(page.locator(".step .mark")).to_have_text(["new", "new", *["= 2"] * 4])
    await expect(page.locator(".finding")).to_contain_text(re.compile("Stopped.*repeat.*5.bash cat db.yaml.*Not run"))
    await expect(page.get_by_role("img", name="2 new and 4 repeated")).to_be_visible()
    await expect(page.locator(".strip .r").first).to_be_visible()
    await expect(page).to_have_title("(1) loopbreak")
    await page.locator(".step summary").last.click()

    await page.get_by_role("button", name="Allow").click()
    await expect(page.get_by_text("exempt_tools")).to_be_visible()
    assert await agent.work(limit=2) is None
    await expect(page.locator(".step")).to_have_count(8)
    await expect(page.locator(".step[open] pre").last).to_have_js_property("textContent", "no such file\nsecond line")

    rig.model.script = held
    asking = asyncio.create_task(agent.ask())
    await expect(page.locator(".busy")).to_be_visible()
    await page.get_by_role("button", name="Stop").click()
    assert "Stopped (operator)" in (await asking).text
    await expect(page.locator(".finding h3")).to_have_text("Stoppedoperator")


async def test_signing_in_on_a_phone_after_a_restart(page, watched):
    await (await watched()).agent().work()
    rig = await watched(admin_token="sésame & more")
    await page.set_viewport_size({"width": 360, "height": 640})
    await page.goto(f"{rig.url}/_loopbreak")

    for token, outcome in (("wrong", "not accepted"), (rig.token, "No conversations yet")):
        await page.get_by_label("Admin token").fill(token)
        await page.get_by_role("button", name="Sign in").click()
        await expect(page.get_by_text(outcome)).to_be_visible()
    await page.get_by_role("link", name="Incidents 1").click()
    await page.get_by_role("link", name="cat db.yaml").click()
    await page.reload()
    await expect(page.locator(".finding")).to_contain_text("no such file")
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
    await page.get_by_role("link", name="Open the conversation").click()
    await expect(page.get_by_text("no longer in memory")).to_be_visible()

    await page.context.set_offline(True)
    await expect(page.get_by_role("alert")).to_contain_text("does not answer")
    await page.context.set_offline(False)
    await expect(page.get_by_role("alert")).to_be_empty()


async def test_an_opening_that_all_steps_share_is_left_out_and_the_filter_narrows(page, watched):
    names = ["cart", "orders", "users", "export", "spec"]
    rig = await watched(lambda asked: Reply(calls=[("read", {"path": names[len(asked.steps)]})]))
    await rig.agent(prompt="Another task.").ask()
    await rig.agent().work(lambda name, given: f"<returncode>0</returncode> <output> {given['path']} is fine", limit=5)
    await visit(page, rig)

    shown = [f"\u2026{name} is fine" for name in names[:4]]
    await expect(page.locator(".step .result")).to_have_text([*shown, "no result yet"])
    await page.get_by_label("Filter").fill("ANOTHER mock")
    await expect(page.locator(".row b")).to_have_text(["Another task."])


class OtherSite(Model):
    async def handle(self, request):
        return web.Response(text="<p>Another site", content_type="text/html")


async def test_markup_stays_text_and_another_site_can_neither_read_nor_post(page, watched):
    markup = '<img src="x" onerror="document.title = 1"><u>u</u>'
    rig = await watched(lambda asked: Reply(markup, [(markup, {"html": markup})]))
    await rig.agent(prompt=f"Fix {markup}", model=markup, headers={"x-session-id": "job"}).work(lambda *call: markup)
    await visit(page, rig)
    await expect(page.locator(".step .result").first).to_have_text(markup)
    await expect(page.locator("main img, main u")).to_have_count(0)
    await page.get_by_role("link", name="Incidents").click()
    await expect(page.locator(".logged")).to_contain_text("onerror")
    await expect(page.locator("main img, main u")).to_have_count(0)

    attempts = """([api, token]) => Promise.allSettled([
        fetch(`${api}/conversations`, {credentials: "include"}),
        fetch(`${api}/conversations/job/allow`, {method: "POST", headers: {Authorization: `Bearer ${token}`}}),
        fetch(`${api}/conversations/job/allow`, {method: "POST", mode: "no-cors", credentials: "include"}),
    ]).then((results) => results.map((result) => result.status))"""
    async with OtherSite(None).serving() as site:
        await page.goto(site)
        assert await page.evaluate(attempts, [f"{rig.url}/_loopbreak/api", rig.token]) == ["rejected"] * 3
    assert [one["status"] for one in await rig.listed()] == ["stopped"]
