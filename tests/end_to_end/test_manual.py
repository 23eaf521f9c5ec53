import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from docs.generate_reference import render_pages

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]


def parse_markdown(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def list_anchors(page):
    """Return the anchors that GitHub generates from the page's headings."""
    tokens = parse_markdown(page)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_relative_links(page):
    """Return (file, anchor) for each relative link and image."""
    spans = [span for block in parse_markdown(page) for span in block.children or []]
    urls = [urlsplit(span.attrs.get("href") or span.attrs["src"]) for span in spans if span.attrs]
    return [((page.parent / (url.path or page.name)).resolve(), url.fragment) for url in urls if not url.scheme]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_resolve_to_files_and_headings(page):
    broken_links = [
        f"{file}#{anchor}"
        for file, anchor in list_relative_links(page)
        if not file.exists() or (anchor and anchor not in list_anchors(file))
    ]
    assert broken_links == []


def test_readme_links_to_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {file for file, _ in list_relative_links(README)}


def test_pages_referenced_in_source_exist():
    sources = [source for directory in ("app", "models", "benchmarks") for source in (ROOT / directory).rglob("*.py")]
    referenced_pages = {
        name for source in sources for name in re.findall(r"docs/[\w/-]+\.md", source.read_text("utf-8"))
    }
    assert referenced_pages
    assert [name for name in referenced_pages if not (ROOT / name).exists()] == []


def test_generated_pages_match_the_code():
    for page, expected in render_pages().items():
        assert page.read_text("utf-8") == expected, f"{page.name} is stale. Run `make reference`."
