import pytest

from services.router.swarms.planning import cast, default_name, parse_issue
from shared.contracts.swarms import Role
from shared.errors import Invalid


@pytest.mark.parametrize(
    ("typed", "repo"),
    [
        ("42", None),
        ("#42", None),
        ("acme/app#42", "acme/app"),
        ("acme/app #42", "acme/app"),
        ("https://github.com/acme/app/issues/42", "acme/app"),
        ("github.com/acme/app/issues/42/", "acme/app"),
        ("https://git.example.org/acme/app/issues/42#issuecomment-7", "acme/app"),
    ],
)
def test_an_issue_as_people_write_it(typed, repo):
    assert parse_issue(typed) == (repo, 42)


@pytest.mark.parametrize("typed", ["", "0", "app#42", "acme/app", "https://github.com/acme/app/pull/42", "9" * 10])
def test_what_is_no_issue(typed):
    with pytest.raises(Invalid):
        parse_issue(typed)


def named(*roles, swarm="s"):
    return list(cast(swarm, [Role(role=role) for role in roles]))


def test_members_names():
    assert named() == named("Coordinator") == ["s-coordinator", "s-builder", "s-reviewer"]
    assert named("a", "coordinator", "A") == ["s-coordinator", "s-a", "s-a-2"]
    assert named(swarm=default_name("acme/.Some.very-long-repository-name", 123456789))
    for roles in (["coordinator"] * 2, ["all"], ["a", "a", "a-2"], ["x" * 44]):
        with pytest.raises(Invalid):
            named(*roles)
