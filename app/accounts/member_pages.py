"""A survey's Access pages, where managers grant and revoke roles and read the survey's audit log."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from sqlalchemy import select

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.accounts.audit_pages import SearchQuery, render_audit_log
from fieldcast.app.accounts.invitations import send_invitation
from fieldcast.app.accounts.login_pages import FormText
from fieldcast.app.accounts.roles import Role, grant_role
from fieldcast.app.accounts.tables import Membership, User
from fieldcast.app.accounts.users import ensure_user, list_administrators
from fieldcast.app.core.errors import ConflictError, NotFoundError
from fieldcast.app.core.settings import get_settings
from fieldcast.app.mail.outbox import is_smtp_configured
from fieldcast.app.records.queries import list_team_names
from fieldcast.app.web.dependencies import Db, RowId
from fieldcast.app.web.permissions import Access, ManagerAccess
from fieldcast.app.web.rendering import build_page_url, redirect_to, render_page

router = APIRouter(prefix="/surveys/{survey}/people")


@router.get("")
def show_members(request: Request, access: ManagerAccess, db: Db) -> Response:
    member_query = select(User, Membership).join(Membership).where(Membership.survey_id == access.survey.id)
    return render_page(
        request,
        "accounts/members.html",
        members=db.execute(member_query.order_by(User.email)).all(),
        administrators=[user.email for user in list_administrators(db)],
        teams=list_team_names(db, access.survey),
    )


@router.post("", name="Give role")
def assign_member_role(
    request: Request,
    access: ManagerAccess,
    db: Db,
    role: Annotated[Role, Form()],
    email: FormText = "",
    team: FormText = "",
) -> Response:
    user = ensure_user(db, email)
    _reject_own_role_change(access, user.id)
    is_new_member = db.get(Membership, (user.id, access.survey.id)) is None
    grant_role(db, user.id, access.survey, role, team)
    role_description = f"supervisor of team {team.strip()}" if role == "supervisor" else role
    set_audit_detail(request, f"{user.email}: {role_description}")
    message = f"{user.email} is now a {role_description}."
    if is_new_member and not user.has_credentials and not user.disabled:
        invitation_url = send_invitation(db, user, access.actor.name, f"the survey {access.survey.name} in Fieldcast")
        if is_smtp_configured():
            message += " An invitation is on its way."
        elif access.actor.is_administrator:
            return render_page(
                request,
                "accounts/invitation_link.html",
                email=user.email,
                invitation_url=invitation_url,
                is_emailed=False,
                back_url=build_page_url(request, "people"),
            )
        elif get_settings().password_sign_in:
            message += " No mail server is set, so ask an administrator to pass on their invitation link."
    return redirect_to(build_page_url(request, "people"), message)


@router.post("/{user_id}/remove", name="Remove role")
def remove_member_role(request: Request, access: ManagerAccess, db: Db, user_id: RowId) -> Response:
    _reject_own_role_change(access, user_id)
    if (membership := db.get(Membership, (user_id, access.survey.id))) is None:
        raise NotFoundError(
            f"Account {user_id} has no role in survey {access.survey.name!r}.", reason="member-not-found"
        )
    db.delete(membership)
    email = db.get_one(User, user_id).email
    set_audit_detail(request, email)
    return redirect_to(build_page_url(request, "people"), f"{email} no longer has a role in this survey.")


@router.get("/audit")
def show_survey_audit_log(request: Request, access: ManagerAccess, db: Db, search: SearchQuery = "") -> Response:
    return render_audit_log(request, db, access.survey, search)


def _reject_own_role_change(access: Access, user_id: int) -> None:
    if user_id == access.actor.user_id and not access.actor.is_administrator:
        raise ConflictError(
            f"Ask another manager to change your own role, so that survey {access.survey.name!r} always has one.",
            reason="own-role",
        )
