"""The site's navigation: each list's URL name and title, in groups."""

GROUPS = {
    "": {"overview": "Home"},
    "Prove": {
        "bakeoffs": "Bake-offs",
        "evaluations": "Evaluations",
        "backtests": "Backtests",
        "protocols": "Protocols",
    },
    "Scores": {"models": "Models", "comparators": "Comparators"},
    "Outcomes": {"sources": "Sources", "labels": "Labels", "datasets": "Datasets"},
    "Test suites": {"comparisons": "Comparisons", "case-runs": "Case runs"},
    "Project": {
        "deletions": "Deletions",
        "purges": "Purges",
        "members": "Members",
        "keys": "API keys",
        "audit": "Audit log",
    },
}
TITLES = {name: title for group in GROUPS.values() for name, title in group.items()}
FOR_ADMINS = ("members", "keys", "audit")
