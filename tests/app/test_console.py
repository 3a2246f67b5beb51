import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.app.conftest import PASSWORD
from tests.helpers import write_jsonl, write_pdf

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
SCRIPT = "<img src=x onerror=alert(1)><script>alert(2)<script>"

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")]


@pytest.fixture
async def page(site):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM)
        page, trouble = await browser.new_page(base_url=site.url), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url.startswith(site.url) or trouble.append(request.url))
        await page.goto("/")
        await page.get_by_label("Name").fill("admin")
        await page.get_by_label("Password").fill(PASSWORD)
        await page.get_by_role("button", name="Log in").click()
        await page.wait_for_url("/")
        yield page
        await browser.close()
    assert trouble == []


async def ask(page, question, path="/assistants"):
    await page.goto(path)
    await page.get_by_label("Question", exact=True).fill(question)
    await page.keyboard.press("Enter")
    return page.locator(".answer")


async def test_upload_ask_vote_fix_and_get_the_fix(page, tmp_path):
    await page.goto("/knowledge")
    await page.locator("[type=file]").set_input_files(
        write_pdf(tmp_path / "canteen.pdf", ["The canteen opens at noon."])
    )
    await page.get_by_role("button", name="Upload").last.click()
    await expect(page.get_by_role("link", name="canteen.pdf")).to_be_visible()

    await expect(await ask(page, "When does the canteen open?")).to_contain_text("canteen.pdf · page 1")
    await page.get_by_role("button", name="Bad").click()
    await expect(page.locator("[aria-pressed=true]")).to_be_visible()

    await page.goto("/review")
    await page.keyboard.press("a")
    await page.keyboard.type("At 11:30.")
    await page.keyboard.press("Control+Enter")
    await expect(page.get_by_text("No pending cases.")).to_be_visible()
    await expect(await ask(page, "What time does the canteen open?")).to_have_text("At 11:30.")

    await page.goto("/review?decided=1")
    await page.keyboard.press("u")
    await page.wait_for_url("/review?case=1")
    await page.keyboard.press("1")
    await expect(page.get_by_text("No pending cases.")).to_be_visible()


async def test_saving_an_assistant_changes_only_what_was_edited(page, site):
    before = await site.app.assistants.get("default")
    await page.goto("/assistants")
    await page.get_by_label("Decline Below").fill("0")
    async with page.expect_navigation():
        await page.get_by_role("button", name="Save").click()
    assert (await site.app.assistants.get("default")).flat() == before.flat() | {"decline_below": 0}


async def test_script_shows_as_text_and_every_page_fits_a_phone(page, site, docs):
    (docs / f"{SCRIPT}.txt").write_text(f"The canteen says {SCRIPT}")
    await site.app.ingest([docs])
    question = f"What does the canteen say? {SCRIPT}"
    await expect(await ask(page, question, "/chat")).to_contain_text(SCRIPT)
    await site.app.approve((await site.app.vote(1, "ann", False, SCRIPT)).id, "bo", answer=SCRIPT)
    write_jsonl(site.app.home.questions, [{"question": question, "keywords": ["absent"]}])
    await site.app.audit()

    await page.set_viewport_size({"width": 375, "height": 700})
    for path in (
        "/",
        "/review",
        "/knowledge",
        "/knowledge/4",
        "/hits?q=canteen",
        "/history",
        "/history/1",
        "/audits?lang=zh",
    ):
        await page.goto(path)
        await expect(page.locator("main")).to_contain_text(SCRIPT[:30])
        assert await page.locator("main img, main script").count() == 0
        assert await page.evaluate("document.documentElement.scrollWidth") <= 375, path
