import pytest
from hypothesis import given
from hypothesis import strategies as st

from backline.commands.messages import parse_duration
from services.router.naming import RESERVED, checked_name, checked_repository, name_from_folder, repository_from_origin
from services.router.rooms.directory import slug
from shared.errors import Invalid


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("/code/app", "app"),
        ("/code/_app", "app"),
        ("/code/.my_app.v2", "my_app.v2"),
        ("/code/My Project (old)", "My-Project-old"),
        ("/code/---", "agent"),
        ("/", "agent"),
        ("/code/cafe\u0301", "café"),
        ("/code/" + "a" * 80, "a" * 45),
    ],
)
def test_name_from_folder(folder, name):
    assert name_from_folder(folder) == name


@given(st.text())
def test_every_folder_gets_a_valid_name(folder):
    name = name_from_folder(f"/code/{folder}")
    assert name.lower() in RESERVED or checked_name(name) == name


@pytest.mark.parametrize("name", ["-app", "a b", "a]b", "a\nb", "a/b", "Owner"])
def test_bad_names(name):
    with pytest.raises(Invalid):
        checked_name(name)


@pytest.mark.parametrize(
    "url",
    [
        "https://github.com/acme/app",
        "https://github.com/acme/app.git/",
        "https://user:pass@GitHub.com/acme/app.git",
        "git@github.com:acme/app.git",
        "github.com:/acme/app",
        "ssh://git@ssh.github.com:443/acme/app.git",
        "git+ssh://git@github.com/acme/app",
        "git://github.com/acme/app.git\n",
        "work:acme/app.git",
        "https://git.example.com/acme/app",
    ],
)
def test_origin_in_any_form(url):
    assert repository_from_origin(url) == checked_repository(url) == "acme/app"


@pytest.mark.parametrize("url", [None, "/srv/acme/app.git", "../app", "file:///acme/app", "git@gitlab.com:acme/app"])
def test_origins_that_are_not_github(url):
    assert repository_from_origin(url) is None


@pytest.mark.parametrize("typed", [" acme/app ", "github.com/acme/app", "acme/app.git"])
def test_repository_as_typed(typed):
    assert checked_repository(typed) == "acme/app"


@pytest.mark.parametrize(("typed", "seconds"), [("90s", 90), (" 10 Min", 600), ("1h30m", 5400), ("1.5 days", 129600)])
def test_durations(typed, seconds):
    assert parse_duration(typed) == seconds


@pytest.mark.parametrize("typed", ["10", "", "-5m", "2 months", "5ms"])
def test_ambiguous_durations(typed):
    with pytest.raises(Invalid, match="give its unit"):
        parse_duration(typed)


def test_a_slug_keeps_the_vowels_of_every_script():
    assert slug(" Release_Crew! ❤️") == "release-crew" and slug("दिन") != slug("दान")
