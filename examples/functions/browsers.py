"""Reads a User-Agent header."""

from ua_parser import parse_user_agent


def browser(agent: str | None) -> str:
    parsed = parse_user_agent(agent or "")
    return parsed.family if parsed else "Other"
