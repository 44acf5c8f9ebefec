import re
from dataclasses import fields
from pathlib import Path

import pytest

from rest_repro.cli import make_parser
from rest_repro.grid import Config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("experiments/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_to_a_file(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_flag_and_key_is_documented():
    ranking, configuration = (
        (ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("ranking.md", "configuration.md")
    )
    flags = set(make_parser()._option_string_actions) - {"-h", "--help"}
    assert [flag for flag in flags if f"`{flag}" not in ranking] == []
    assert [field.name for field in fields(Config) if f"`{field.name}`" not in configuration] == []
