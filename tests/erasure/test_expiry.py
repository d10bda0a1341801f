from datetime import timedelta

from django.utils import timezone

from tessera_core.uploads import expiry, storage
from tests.erasure.support import scores
from tests.erasure.world import PLANTED, files_holding


def test_a_purge_that_failed_is_tried_again(api, folder, time_machine, monkeypatch):
    def sweep(after):
        time_machine.move_to(timezone.now() + after)
        expiry.queue_purges()
        api.run_jobs()
        return len(files_holding(folder, PLANTED))

    unused = api.upload(scores(PLANTED))
    unreadable = api.add_file(api.source(), b"customer_id,b\na,1\nx\n")
    with monkeypatch.context() as patch:
        patch.setattr(storage, "discard", lambda key: 1 / 0)
        assert sweep(timedelta(hours=25)) == 1
    assert [sweep(timedelta(0)), sweep(expiry.RETRY_AFTER)] == [1, 0]
    assert api.get(f"uploads/{unused}")["status"] == "expired"
    assert api.get(f"uploads/{unreadable['upload_id']}")["status"] == "failed"
