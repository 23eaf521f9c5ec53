"""Text and link extraction from HTML pages, and a crawler that visits one URL of each pattern."""

import re
from collections import deque
from html import unescape
from urllib.parse import parse_qsl, urljoin, urlsplit

# Query parameters that select a different view; the others only select rows within a view.
VIEW_PARAMETERS = ("download", "span", "view", "tab")


def extract_text(html):
    """Return the visible text of `html`, with whitespace collapsed."""
    visible_html = re.sub(r"<(script|style|head|select)\b.*?</\1>", " ", html, flags=re.S)
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", visible_html)).split())


def extract_links(html, base_url="/"):
    """Return the same-site link targets in `html`, resolved against `base_url` and without fragments."""
    parsed_links = (
        urlsplit(urljoin(base_url, unescape(link))) for link in re.findall(r'<a\b[^>]*?\bhref="([^"]*)"', html)
    )
    return [link._replace(fragment="").geturl() for link in parsed_links if not link.scheme and not link.netloc]


def to_url_pattern(url):
    """Normalise `url`, so that URLs that differ only in record ids or filter values are equal."""
    parts = urlsplit(url)
    query = {f"{name}={value}" if name in VIEW_PARAMETERS else name for name, value in parse_qsl(parts.query)}
    return re.sub(r"/\d+(?=/|$)", "/N", parts.path) + "?" * bool(query) + "&".join(sorted(query))


def crawl_site(client, start_url="/", should_follow=lambda link: True):
    """Return responses by URL for each URL pattern reachable from `start_url` by links with at most one parameter."""
    queue, seen_patterns, responses = deque([start_url]), {to_url_pattern(start_url)}, {}
    while queue:
        url = queue.popleft()
        response = responses[url] = client.get(url)
        if is_html_response(response):
            for link in extract_links(response.text, url):
                if (
                    to_url_pattern(link) not in seen_patterns
                    and len(parse_qsl(urlsplit(link).query)) <= 1
                    and should_follow(link)
                ):
                    seen_patterns.add(to_url_pattern(link))
                    queue.append(link)
    return responses


def is_html_response(response):
    return response.headers.get("content-type", "").startswith("text/html")
