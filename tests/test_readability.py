"""The rules of docs/development.md that a program can check."""

import ast
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = "core interpreters sim data train deploy harness improve gumi cli"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"])


def modules(folders):
    paths = [path for folder in folders.split() for path in (ROOT / folder).rglob("*.py")]
    return {path: ast.parse(path.read_text(encoding="utf-8")) for path in paths}


def test_no_two_classes_share_a_name():
    trees = modules(f"{PACKAGE} benchmarks examples tests").values()
    nodes = [node for tree in trees for node in ast.walk(tree)]
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert len(names) > 300
    assert [name for name, count in names.items() if count > 1] == []


def test_every_public_class_and_function_is_explained():
    """A `ReplySchema` has a comment instead, because its docstring would be sent to a model."""
    unexplained = []
    for path, tree in modules(PACKAGE).items():
        lines = path.read_text(encoding="utf-8").splitlines()
        for node in tree.body:
            if not isinstance(node, ast.ClassDef | ast.FunctionDef) or node.name.startswith("_"):
                continue
            is_reply = "ReplySchema" in map(ast.unparse, getattr(node, "bases", ()))
            has_comment = lines[node.lineno - 2].startswith("#")
            if not (ast.get_docstring(node) or (is_reply and has_comment)):
                unexplained.append(f"{path}: {node.name}")
    assert unexplained == []


def test_no_message_sends_the_user_to_the_docs_folder():
    offenders = []
    for path, tree in modules(PACKAGE).items():
        docstrings = [node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)]
        for node in ast.walk(tree):
            is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
            if is_text and re.search(r"docs/\S+\.md", node.value) and node not in docstrings:
                offenders.append(f"{path}:{node.lineno}")
    for path in ROOT.glob("interpreters/setup/templates/*"):
        if "docs/" in path.read_text(encoding="utf-8"):
            offenders.append(path)
    assert offenders == []


def test_every_flag_has_a_sentence_of_help():
    """A flag is a field of a command's dataclass, and its help is the string below the field."""
    trees = modules("cli")
    for name in ("train/settings.py", "improve/evolve/settings.py"):
        trees[name] = ast.parse((ROOT / name).read_text(encoding="utf-8"))
    classes = [node for tree in trees.values() for node in tree.body if type(node) is ast.ClassDef]
    helps = {}
    for command in classes:
        for field, below in pairwise([*command.body, None]):
            if isinstance(field, ast.AnnAssign):
                text = below.value.value if isinstance(below, ast.Expr) else ""
                helps[command.name, field.target.id] = text
    assert len(helps) > 150
    assert [flag for flag, text in helps.items() if len(text.split()) < 3] == []


def anchors(page):
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme
    ] == []
