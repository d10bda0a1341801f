"""The admin console's actions."""

from tessera_core.projects.models import AuditEntry


def act(console, model, action, *ids, **fields):
    """The page that follows a confirmed action."""
    url = f"/admin/{model}/do/{action}/"
    entries = AuditEntry.objects.count()
    assert console.get(url, {"id": ids, "confirmed": "yes", **fields}).status_code == 200
    assert AuditEntry.objects.count() == entries
    response = console.post(url, {"id": ids, "confirmed": "yes", **fields}, follow=True)
    assert response.status_code == 200
    return response
