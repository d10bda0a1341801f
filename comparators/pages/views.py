from typing import Any

from comparators.models import Comparator, ScoreFile
from comparators.pages.registering import DropScores, RegisterScores, remedies_by_need
from comparators.serializers import NewComparator
from comparators.services import register_comparator
from tessera_core.pages.base import RecordPage
from tessera_core.pages.lists import Filter, ListPage
from tessera_core.pages.routes import below, of_record, scoped

BY_STATUS = Filter.by("status", ScoreFile.Status.values)


class ComparatorList(ListPage):
    section = "comparators"
    template = "comparators/list.html"
    about = "The scores in use today, which a model has to beat."
    add = "Add a comparator"
    queryset = Comparator.objects.all()
    filters = [BY_STATUS]


class ScoreFilePage(RecordPage):
    @property
    def remedies(self) -> dict[str, list[dict[str, Any]]]:
        return remedies_by_need(self.record)


class ComparatorPage(ScoreFilePage):
    section = "comparators"
    template = "comparators/detail.html"
    waiting = "Checking every row of the file."
    queryset = Comparator.objects.select_related("job", "upload")


class AddComparator(DropScores):
    section = "comparators"
    title = "Add a comparator"
    leads_to = "cmp-register"


class RegisterComparator(RegisterScores):
    section = "comparators"
    title = "Add a comparator"
    shape = NewComparator

    def submit(self, **body: Any) -> Comparator:
        return register_comparator(self.actor, **body)


pages = [
    scoped("comparators", ComparatorList),
    scoped("comparators/new", AddComparator),
    below("uploads", "comparator", RegisterComparator, name="cmp-register"),
    *of_record("comparators", "cmp", ComparatorPage),
]
