from tessera_core.projects.models import AuditEntry
from tessera_flows.deliveries.models import Promotion
from tests.client import refusal


def retire_champions():
    Promotion.objects.update(status=Promotion.Status.RETIRED)


def archive(api, *ids, **fields):
    return _changed(api.post("records:archive", _body(ids) | fields))


def unarchive(api, *ids, **fields):
    return _changed(api.post("records:unarchive", _body(ids) | fields))


def archive_everything(api):
    return archive(api, older_than_days=0)


def preview(api, *ids, **fields):
    return api.create(
        "purges", (_body(ids) or {"archived_days": 0}) | fields | {"validate_only": True}
    )


def purge(api, *ids, **fields):
    started = api.create("purges", (_body(ids) or {"archived_days": 0}) | fields)
    done = api.wait(f"purges/{started['purge_id']}")
    assert done["status"] == "completed", done
    return done


def why_not(api, *ids, **fields):
    """The reason that a purge is refused for, and the record that is in the way."""
    response = api.post("purges", _body(ids) | fields)
    return refusal(response)[2], response.json()["error"]["details"][0].get("used_by")


def going(shown):
    return {each["record_id"] for each in shown["records"]}


def stored(root):
    """Each stored file's size, by its key. The ledger is not among them."""
    files = (path for path in root.glob("env_*/**/*") if path.is_file())
    return {path.relative_to(root).as_posix(): path.stat().st_size for path in files}


def audited(ending):
    entries = AuditEntry.objects.filter(action__endswith=ending).order_by("pk")
    return list(entries.values_list("action", "subject"))


def _body(ids):
    return {"record_ids": list(ids)} if ids else {}


def _changed(response):
    assert response.status_code == 200, response.text
    return set(response.json()["record_ids"])
