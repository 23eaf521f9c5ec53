"""Administration pages for all accounts, all API tokens and the installation's audit log."""

from collections import defaultdict
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response
from sqlalchemy import delete, select, update

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.accounts.audit_pages import SearchQuery, render_audit_log
from fieldcast.app.accounts.invitations import send_invitation
from fieldcast.app.accounts.login_pages import FormText
from fieldcast.app.accounts.scopes import SCOPE_LABELS
from fieldcast.app.accounts.sessions import revoke_all_sessions
from fieldcast.app.accounts.tables import Membership, User
from fieldcast.app.accounts.tokens import list_tokens
from fieldcast.app.accounts.users import ensure_user, find_user
from fieldcast.app.core.database import utc_now
from fieldcast.app.core.errors import ConflictError, NotFoundError
from fieldcast.app.digests.tables import Recipient
from fieldcast.app.mail.outbox import is_smtp_configured
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.app.web.dependencies import Db, RowId
from fieldcast.app.web.permissions import AdministratorActor, require_administrator
from fieldcast.app.web.rendering import redirect_to, render_page

ADMIN_PATH = "/administration"
router = APIRouter(prefix=ADMIN_PATH, dependencies=[Depends(require_administrator)])
FormCheckbox = Annotated[bool, Form()]


def get_target_user(request: Request, db: Db, user_id: RowId) -> User:
    if (user := db.get(User, user_id)) is None:
        raise NotFoundError(f"Account {user_id} does not exist.", reason="account-not-found")
    set_audit_detail(request, user.email)
    return user


TargetUser = Annotated[User, Depends(get_target_user)]


def require_other_user(actor: AdministratorActor, user: TargetUser) -> User:
    """Reject changes to the actor's own account, so that at least one administrator remains."""
    if user.id == actor.user_id:
        raise ConflictError(
            f"{user.email} is your own account. Ask another administrator to change it, so that one is always left.",
            reason="own-account",
        )
    return user


OtherUser = Annotated[User, Depends(require_other_user)]


@router.get("")
def show_accounts(request: Request, db: Db) -> Response:
    users = db.scalars(select(User).order_by(User.email)).all()
    return render_page(
        request, "accounts/accounts.html", users=users, memberships_by_user=_load_memberships_by_user(db)
    )


@router.post("/accounts", name="Create account")
def create_account(
    request: Request,
    actor: AdministratorActor,
    db: Db,
    email: FormText = "",
    is_administrator: FormCheckbox = False,
    may_create_surveys: FormCheckbox = False,
) -> Response:
    if existing_user := find_user(db, email):
        raise ConflictError(f"{existing_user.email} already has an account.", reason="account-exists")
    user = ensure_user(db, email)
    user.is_administrator, user.may_create_surveys = is_administrator, may_create_surveys
    set_audit_detail(request, _format_user_rights(user))
    return create_invitation_link(request, actor, db, user)


@router.get("/accounts/{user_id}")
def show_user_account(request: Request, db: Db, user: TargetUser) -> Response:
    return render_page(
        request, "accounts/user_account.html", user=user, memberships=_load_memberships_by_user(db)[user.id]
    )


@router.post("/accounts/{user_id}", name="Change account")
def update_account(
    request: Request,
    db: Db,
    user: OtherUser,
    is_administrator: FormCheckbox = False,
    may_create_surveys: FormCheckbox = False,
    disabled: FormCheckbox = False,
) -> Response:
    user.is_administrator, user.may_create_surveys, user.disabled = is_administrator, may_create_surveys, disabled
    if disabled:
        revoke_all_sessions(db, user)
    set_audit_detail(request, _format_user_rights(user))
    return redirect_to(ADMIN_PATH, f"The account of {user.email} is saved.")


@router.post("/accounts/{user_id}/link", name="Create invitation link")
def create_invitation_link(request: Request, actor: AdministratorActor, db: Db, user: TargetUser) -> Response:
    if user.disabled:
        raise ConflictError(f"The account of {user.email} is disabled. Enable it first.", reason="account-disabled")
    invitation_url = send_invitation(db, user, actor.name)
    return render_page(
        request,
        "accounts/invitation_link.html",
        email=user.email,
        invitation_url=invitation_url,
        is_emailed=is_smtp_configured(),
        back_url=ADMIN_PATH,
    )


@router.post("/accounts/{user_id}/sign-out", name="Sign account out")
def revoke_account_sessions(db: Db, user: TargetUser) -> Response:
    revoke_all_sessions(db, user)
    return redirect_to(ADMIN_PATH, f"{user.email} is signed out in every browser.")


@router.post("/accounts/{user_id}/delete", name="Delete account")
def delete_account(db: Db, user: OtherUser) -> Response:
    db.execute(update(Recipient).filter_by(email=user.email).values(had_account=True))
    db.execute(delete(User).filter_by(id=user.id))
    return redirect_to(ADMIN_PATH, f"The account of {user.email} is deleted, with its roles and tokens.")


@router.get("/tokens")
def show_tokens(request: Request, db: Db) -> Response:
    return render_page(
        request, "accounts/tokens.html", tokens=list_tokens(db), scope_labels=SCOPE_LABELS, now=utc_now()
    )


@router.get("/audit")
def show_installation_audit_log(request: Request, db: Db, search: SearchQuery = "") -> Response:
    return render_audit_log(request, db, None, search)


def _load_memberships_by_user(db: Db) -> dict[int, list[tuple[str, Membership]]]:
    memberships_by_user = defaultdict(list)
    for survey_name, membership in db.execute(
        select(SurveyRow.name, Membership).join(Membership).order_by(SurveyRow.name)
    ):
        memberships_by_user[membership.user_id].append((survey_name, membership))
    return memberships_by_user


def _format_user_rights(user: User) -> str:
    rights = {
        "administrator": user.is_administrator,
        "creates surveys": user.may_create_surveys,
        "disabled": user.disabled,
    }
    return (
        f"{user.email}: {', '.join(right for right, is_granted in rights.items() if is_granted) or 'no special rights'}"
    )
