import re

import pytest

from tests.manual.pages import PAGES, ROOT


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors_of(page):
    """As GitHub makes them from headings."""
    titles = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links_of(page):
    """Returns the file and the anchor of each link within the project."""
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_its_heading(page):
    links = links_of(page)
    assert [each for each in links if not each[0].exists() or (each[1] and each[1] not in anchors_of(each[0]))] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set((ROOT / "docs").rglob("*.md")) - {index} == {path for path, _ in links_of(index)}


def test_every_file_that_a_page_names_by_its_path_exists():
    folders = "bench|deploy|docs|examples|ingest|notifier|scripts|shared|splitter|sql|tests"
    own = [page for page in PAGES if page.name != "providers.md"]  # That page names files of the providers.
    named = {path for page in own for path in re.findall(rf"`((?:{folders})/[\w./-]*)`", prose_of(page))}
    assert len(named) > 10
    assert [path for path in named if not (ROOT / path).exists()] == []
