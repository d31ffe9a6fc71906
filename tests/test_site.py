"""The site builds, its links lead somewhere, it loads nothing from another host, and its search works."""

import sys
import threading
from functools import partial
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from harness import chromium, clean_environment, run_warm

from looplab.paths import CHECKOUT


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.ids, self.links, self.loads = set(), set(), set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        for name, value in attributes:
            if name == "id":
                self.ids.add(value)
            elif name in ("href", "src") and not value.startswith("data:"):
                (self.links if tag == "a" else self.loads).add(urlsplit(value))


def test_the_site(tmp_path):
    site = tmp_path / "site"
    command = [sys.executable, "-m", "sphinx", "-q", "-W", "-c", "docs/site", ".", site]
    built = run_warm(command, CHECKOUT, clean_environment(tmp_path))
    assert built.returncode == 0, built.stderr

    pages = {path.resolve(): Page(path) for path in site.rglob("*.html")}
    lessons = {f"notebooks/{path.stem}.html" for path in (CHECKOUT / "notebooks").glob("*.ipynb")}
    assert lessons <= {link.path for link in pages[(site / "index.html").resolve()].links}
    for path, page in pages.items():
        assert [url.geturl() for url in page.loads if url.netloc] == [], path
        for url in (url for url in page.links | page.loads if not url.scheme):
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            assert target.exists(), (path.name, url.geturl())
            assert not url.fragment or unquote(url.fragment) in pages[target].ids, (path.name, url.geturl())

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            found = chromium(f"http://127.0.0.1:{server.server_port}/search.html?q=worktree", tmp_path)
        finally:
            server.shutdown()
    assert (
        "notebooks/s18_worktree_isolation.html" in found.partition('id="search-results"')[2].partition("</article>")[0]
    )
