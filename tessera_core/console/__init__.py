"""What every app's `admin` module is written with. Nothing here saves or deletes a row.

    @admin.register(Evaluation)
    class EvaluationAdmin(RecordAdmin):
        columns = ("basis", "dataset")

        @action("Relaunch", "It runs again on the same inputs.", when=has_failed)
        def relaunch(self, by: str, evaluation: Evaluation) -> None:
            relaunch_evaluation(admin_of(evaluation.environment, by), evaluation.id)

Search, filters, links and the record's page follow from the model's fields.
"""

from tessera_core.console.actions import action, admin_of, has_failed
from tessera_core.console.records import RecordAdmin

__all__ = ["RecordAdmin", "action", "admin_of", "has_failed"]
