"""What a person does on the page."""

import re

from playwright.sync_api import expect


def press(page, name):
    page.get_by_role("button", name=name).click()


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def reads(page, selector, pattern):
    expect(page.locator(selector)).to_contain_text(re.compile(pattern, re.DOTALL))
