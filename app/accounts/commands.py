"""The `fieldcast token` and `fieldcast user` commands."""

from typing import Annotated

import typer

from fieldcast.app.accounts.scopes import DEFAULT_TOKEN_LIFETIME_DAYS, MAX_TOKEN_LIFETIME_DAYS, Scope
from fieldcast.app.core.terminal import print_status, print_table

commands = typer.Typer()
token_commands = typer.Typer(help="Create, list and revoke API tokens.", no_args_is_help=True)
commands.add_typer(token_commands, name="token")
user_commands = typer.Typer(help="Create accounts, and let in someone who is locked out.", no_args_is_help=True)
commands.add_typer(user_commands, name="user")
EmailArgument = Annotated[str, typer.Argument(help="Email address of the user.")]


@token_commands.command("create")
def run_token_create_command(
    name: Annotated[str, typer.Argument(help="Name of the token, as shown in the audit log.")],
    scope: Annotated[
        Scope, typer.Option(help="Permissions of the token. `view` is `read` without pay data.")
    ] = "manage",
    survey: Annotated[str | None, typer.Option(help="Restrict the token to this survey.")] = None,
    days: Annotated[
        int, typer.Option(min=1, max=MAX_TOKEN_LIFETIME_DAYS, help="Days until the token expires.")
    ] = DEFAULT_TOKEN_LIFETIME_DAYS,
) -> None:
    """Print a new API token, and nothing else."""
    from fieldcast.app.accounts import tokens
    from fieldcast.app.accounts.audit import CLI_ACTOR_NAME, record_audit_entry
    from fieldcast.app.core.database import begin_transaction
    from fieldcast.app.surveys.service import get_survey

    with begin_transaction() as session:
        survey_row = None if survey is None else get_survey(session, survey)
        secret = tokens.create_token(session, name, None, survey_row.id if survey_row else None, scope, days)
        record_audit_entry(session, CLI_ACTOR_NAME, survey_row, "Create token", f"{name}, scope {scope}, {days} days")
    print(secret)


@token_commands.command("list")
def run_token_list_command() -> None:
    """List every API token."""
    from fieldcast.app.accounts.tokens import list_tokens
    from fieldcast.app.core.database import begin_transaction
    from fieldcast.app.core.formatting import format_date

    with begin_transaction() as session:
        rows = [
            (
                str(token.id),
                token.name,
                owner_email or "",
                token.scope,
                survey_name or "all",
                format_date(token.expires_at),
                format_date(token.used_at),
            )
            for token, owner_email, survey_name in list_tokens(session)
        ]
    print_table(("Id", "Name", "Owner", "Scope", "Survey", "Expires", "Last used"), rows)


@token_commands.command("revoke")
def run_token_revoke_command(name: Annotated[str, typer.Argument(help="The token's name or id.")]) -> None:
    """Make a token stop working."""
    from fieldcast.app.accounts.audit import CLI_ACTOR_NAME, record_audit_entry
    from fieldcast.app.accounts.tokens import list_tokens
    from fieldcast.app.core.database import begin_transaction
    from fieldcast.app.core.errors import InvalidInputError

    with begin_transaction() as session:
        matches = [token for token, _, _ in list_tokens(session) if name in (token.name, str(token.id))]
        if len(matches) != 1:
            raise InvalidInputError(
                f"{len(matches) or 'No'} tokens match {name!r}. Give an id from `fieldcast token list`.",
                reason="ambiguous-token" if matches else "token-not-found",
            )
        session.delete(matches[0])
        record_audit_entry(session, CLI_ACTOR_NAME, None, "Revoke token", matches[0].name)
    print_status(f"Revoked {matches[0].name}.")


@user_commands.command("add")
def run_user_add_command(
    email: EmailArgument,
    administrator: Annotated[
        bool, typer.Option("--administrator", help="Give the user the administrator role.")
    ] = False,
) -> None:
    """Create or re-enable an account, and print its invitation link."""
    from fieldcast.app.accounts.audit import CLI_ACTOR_NAME, record_audit_entry
    from fieldcast.app.accounts.users import ensure_user
    from fieldcast.app.core.database import begin_transaction

    with begin_transaction() as session:
        user = ensure_user(session, email)
        user.is_administrator, user.disabled = user.is_administrator or administrator, False
        record_audit_entry(
            session, CLI_ACTOR_NAME, None, "Create account", user.email + ": administrator" * administrator
        )
    run_user_link_command(email)


@user_commands.command("link")
def run_user_link_command(email: EmailArgument) -> None:
    """Print a one-time link at which someone chooses a new password, and mail it if there is a mail server."""
    from fieldcast.app.accounts.audit import CLI_ACTOR_NAME, record_audit_entry
    from fieldcast.app.accounts.invitations import send_invitation
    from fieldcast.app.accounts.users import get_user
    from fieldcast.app.core.database import begin_transaction

    with begin_transaction() as session:
        user = get_user(session, email)
        invitation_url = send_invitation(session, user, "An administrator")
        record_audit_entry(session, CLI_ACTOR_NAME, None, "Create invitation link", user.email)
    print(invitation_url)
