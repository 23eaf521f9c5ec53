"""Actors and their per-survey roles; the single source of authorisation for pages, the API, emails and commands."""

from dataclasses import dataclass
from typing import Literal, cast

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.tables import Membership, User
from fieldcast.app.accounts.users import find_user
from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.surveys.service import SURVEY_NAME_PATTERN
from fieldcast.app.surveys.tables import SurveyRow

Role = Literal["manager", "supervisor", "viewer"]
_SURVEY_MEMBERSHIP_QUERY = select(SurveyRow, Membership).outerjoin(
    Membership, (Membership.survey_id == SurveyRow.id) & (Membership.user_id == bindparam("user_id"))
)
_SURVEY_BY_NAME_QUERY = _SURVEY_MEMBERSHIP_QUERY.where(SurveyRow.name == bindparam("name"))


@dataclass(frozen=True)
class Actor:
    """The authenticated user or API token that makes a request."""

    name: str
    """The user's email or the token's name, as recorded in the audit log."""
    is_administrator: bool
    may_create_surveys: bool = False
    user_id: int | None = None
    scope: str = "manage"
    """The token's scope; a browser session has `manage`."""
    restricted_survey_id: int | None = None
    """The only survey that a token may access, or None for no restriction."""


@dataclass(frozen=True)
class Access:
    """An actor's role in one survey."""

    actor: Actor
    survey: SurveyRow
    role: Role
    team: str | None = None
    """The team that a supervisor is restricted to."""

    @property
    def is_manager(self) -> bool:
        """Only managers can make changes, or view pay rates and costs from which a pay rate can be derived."""
        return self.role == "manager"

    def can_view_team(self, team: str | None) -> bool:
        return self.role != "supervisor" or team == self.team


def build_actor(user: User) -> Actor:
    return Actor(user.email, user.is_administrator, user.is_administrator or user.may_create_surveys, user.id)


def find_access(session: Session, actor: Actor, survey: SurveyRow) -> Access | None:
    """Return the actor's access to `survey`, or None if it has no role there."""
    membership = None if actor.is_administrator else session.get(Membership, (actor.user_id, survey.id))
    return _resolve_access(actor, survey, membership)


def find_access_by_survey_name(session: Session, actor: Actor, survey_name: str) -> Access | None:
    parameters = {"user_id": actor.user_id, "name": survey_name}
    row = (
        session.execute(_SURVEY_BY_NAME_QUERY, parameters).first()
        if SURVEY_NAME_PATTERN.fullmatch(survey_name)
        else None
    )
    return _resolve_access(actor, *row) if row else None


def find_access_by_email(session: Session, email: str, survey: SurveyRow) -> Access | None:
    """Return None if `email` has no account, a disabled account or no role in `survey`."""
    user = find_user(session, email)
    return None if user is None or user.disabled else find_access(session, build_actor(user), survey)


def list_accessible_surveys(session: Session, actor: Actor) -> list[Access]:
    """Return the actor's access to each survey that it can open, ordered by survey name."""
    rows = session.execute(_SURVEY_MEMBERSHIP_QUERY.order_by(SurveyRow.name), {"user_id": actor.user_id})
    return [access for survey, membership in rows if (access := _resolve_access(actor, survey, membership))]


def list_members(session: Session, survey: SurveyRow) -> list[Access]:
    """Return the access of each enabled user with a membership. Administrators have access without one."""
    query = select(User, Membership).join(Membership).where(Membership.survey_id == survey.id, ~User.disabled)
    rows = session.execute(query.order_by(User.email))
    return [access for user, membership in rows if (access := _resolve_access(build_actor(user), survey, membership))]


def grant_role(session: Session, user_id: int, survey: SurveyRow, role: Role, team: str | None = None) -> None:
    """Create or replace the user's membership. `team` is required for a supervisor and ignored otherwise."""
    team = (team or "").strip() if role == "supervisor" else None
    if team is not None and not (team and team.isprintable()):
        raise InvalidInputError(
            f"A supervisor needs a team, spelt as in the team column of the interviewers file, not {team!r}.",
            reason="invalid-team",
        )
    session.merge(Membership(user_id=user_id, survey_id=survey.id, role=role, team=team))
    session.flush()


def _resolve_access(actor: Actor, survey: SurveyRow, membership: Membership | None) -> Access | None:
    if actor.restricted_survey_id not in (None, survey.id):
        return None
    if actor.is_administrator:
        role, team = "manager", None
    elif membership is not None:
        role, team = membership.role, membership.team
    else:
        return None
    if role == "manager" and actor.scope == "view":
        role = "viewer"
    return Access(actor, survey, cast(Role, role), team)
