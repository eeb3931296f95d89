"""Who gets to see the page, in Chromium."""

import pytest
from aiohttp import web
from playwright.async_api import expect

from proxy.cli.demo.model import Model
from proxy.cli.demo.wire import Completion
from tests.support.admin import both_widths, open_first, served, visit


async def sign_in(page, text):
    await page.get_by_label("Admin token").fill(text)
    await page.get_by_role("button", name="Sign in").click()


@both_widths
@pytest.mark.parametrize("given", ["{token}", " http://127.0.0.1:8484/_loopbreak/#token=s%C3%A9same%20&%20more "])
async def test_the_token_or_the_whole_link_signs_in_and_outlasts_a_reload(page, watched, given):
    rig = await watched(admin_token="sésame & more")
    await rig.agent().work()
    await page.goto(f"{rig.url}/_loopbreak")
    await sign_in(page, "wrong")
    await expect(page.get_by_text("not accepted")).to_be_visible()
    await sign_in(page, given.format(token=rig.token))

    await page.locator(".row").click()
    await expect(page.locator(".finding")).to_be_visible()
    await page.reload()
    await expect(page.locator(".finding")).to_contain_text("no such file")
    await page.go_back()
    await expect(page.locator(".row")).to_be_visible()


@both_widths
async def test_a_page_outlasts_the_proxy_but_not_its_token(page):
    async with served() as rig:
        await rig.start()
        await rig.agent(prompt="The secret plan.").work()
        await open_first(page, rig)
        await expect(page.locator(".finding")).to_be_visible()
        await rig.end()
        await expect(page.get_by_role("alert")).to_contain_text("does not answer")
        await page.get_by_role("link", name="Incidents 1").click()
        await page.get_by_role("link", name="cat db.yaml").click()
        await expect(page.locator(".finding")).to_contain_text("no such file")

        await rig.start(LOOPBREAK_ADMIN_TOKEN="another")
        await expect(page.get_by_text("not accepted")).to_be_visible()
        await rig.end()
        await sign_in(page, "wrong")
        await expect(page.get_by_role("alert")).to_contain_text("does not answer")
        await expect(page.get_by_label("Admin token")).to_be_visible()
        content = await page.content()
        assert ("secret" in content, "db.yaml" in content) == (False, False)


class Site(Model):
    """Serves a page that asks to share its window with others of its origin."""

    async def handle(self, request):
        if request.path.endswith(".js"):
            return web.Response(text="", content_type="text/javascript")
        return web.Response(text="<p>A site", content_type="text/html", headers=self.script)


@pytest.mark.parametrize("headers", [{}, {"Cross-Origin-Opener-Policy": "same-origin"}])
async def test_a_page_of_the_upstream_cannot_read_the_token(page, watched, headers):
    rig = await watched(model=Site(headers))
    await visit(page, rig)
    await expect(page.get_by_text("No conversations yet")).to_be_visible()
    await page.goto(f"{rig.url}/chat")

    stored = """() => JSON.stringify([{...sessionStorage}, {...localStorage}, document.cookie, history.state, name,
        document.referrer, navigation.entries().map((entry) => [entry.url, entry.getState()])])"""
    assert rig.token not in await page.evaluate(stored)
    worker = "navigator.serviceWorker.register('/worker.js').then(() => 'installed', () => 'refused')"
    assert await page.evaluate(worker) == "refused"

    async with page.context.expect_page() as opening:
        await page.evaluate("() => { window.opened = open('/_loopbreak/') }")
    popup = await opening.value
    await sign_in(popup, rig.token)
    await expect(popup.get_by_text("No conversations yet")).to_be_visible()
    assert not await page.evaluate("() => { try { return opened.history.state } catch { return null } }")


async def test_markup_stays_text_and_another_site_can_neither_read_nor_post(page, watched):
    markup = '<img src="x" onerror="document.title = 1"><u>u</u>'
    rig = await watched(lambda asked: Completion(markup, [(markup, {"html": markup})]))
    await rig.agent(prompt=f"Fix {markup}", model=markup, headers={"x-session-id": "job"}).work(lambda *call: markup)
    await open_first(page, rig)
    await expect(page.locator(".step .result").first).to_have_text(markup)
    await expect(page.locator("main img, main u")).to_have_count(0)
    await page.get_by_role("link", name="Incidents").click()
    await page.get_by_role("link", name="Stopped").click()
    await expect(page.locator("[data-kind='Log line']")).to_contain_text("onerror")
    await expect(page.locator("main img, main u")).to_have_count(0)

    attempts = """([api, token]) => Promise.allSettled([
        fetch(`${api}/conversations`, {credentials: "include"}),
        fetch(`${api}/conversations/job/allow`, {method: "POST", headers: {Authorization: `Bearer ${token}`}}),
        fetch(`${api}/conversations/job/allow`, {method: "POST", mode: "no-cors", credentials: "include"}),
    ]).then((results) => results.map((result) => result.status))"""
    async with Site({}).serving() as site:
        await page.goto(site)
        assert await page.evaluate(attempts, [f"{rig.url}/_loopbreak/api", rig.token]) == ["rejected"] * 3
    assert [one["status"] for one in await rig.listed()] == ["stopped"]
