import re
from dataclasses import fields
from pathlib import Path

import pytest

from rest_repro.cli import make_parser
from rest_repro.grid import Config

ROOT = Path(__file__).parents[1]
PAGES = [
    *(ROOT / name for name in ("README.md", "CHANGELOG.md")),
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("experiments/*.md")),
    *sorted(ROOT.glob("notebooks/*.ipynb")),
]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_to_a_file_and_its_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not resolves(page, link)] == []


def test_every_page_that_the_code_names_exists():
    patterns = ("Makefile", "rest_repro/**/*.py", "conf/**/*.yaml", "experiments/*.py")
    text = "\n".join(file.read_text(encoding="utf-8") for one in patterns for file in ROOT.glob(one))
    named = set(re.findall(r"\b(?:docs|experiments)/[\w-]+\.md(?:#[\w-]+)?", text))
    assert [link for link in named if not resolves(ROOT / "README.md", link)] == []


def test_the_readme_lists_every_page():
    readme = prose(ROOT / "README.md")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_every_flag_and_key_is_documented():
    ranking, configuration = (
        (ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("ranking.md", "configuration.md")
    )
    flags = set(make_parser()._option_string_actions) - {"-h", "--help"}
    assert [flag for flag in flags if f"`{flag}" not in ranking] == []
    assert [field.name for field in fields(Config) if f"`{field.name}`" not in configuration] == []
