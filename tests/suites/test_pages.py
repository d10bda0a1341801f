import re

from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from tessera_core.projects.models import Membership
from tests.erasure.world import delete
from tests.shop import csv
from tests.suites.support import BETTER, NOT_WORSE, compared, register, request, suite, words


def test_from_two_files_to_a_plotted_result(api, client, member, scope):
    def add(name, frame):
        file = SimpleUploadedFile(name, csv(frame))
        page = client.post(reverse("case-runs-new", args=[scope]), {"file": file}).url
        api.run_jobs()
        assert "Cases 34" in words(client.get(page))
        return page.rpartition("/")[2]

    runs = {
        "candidate_run_id": add("new.csv", suite(34)),
        "baseline_run_id": add("old.csv", suite(34, 4)),
    }
    rule = {"rules.0.metric": "ok", "rules.0.kind": "non_inferiority", "rules.0.margin": "5"}
    form = reverse("comparisons-new", args=[scope])
    assert "Fill in a rule or paste a policy" in words(client.post(form, runs))
    assert "Say which way is better" in words(client.post(form, runs | rule))
    rule["rules.0.better"] = "higher"
    assert "five points is 0.05" in words(client.post(form, runs | rule))
    page = client.post(form, runs | rule | {"rules.0.margin": "0.05"}).url
    assert "Pairing the cases" in words(client.get(page))
    api.run_jobs()

    response = client.get(page)
    for expected in [
        "0 of 1 rule passed. Undecided: rule-1.",
        "88.2% in the baseline, 100.0% in the candidate",
        "+11.8 points -7.2 to +34.3",
        "About 5 more paired cases",
        "0 worse, 4 better, 0 missing",
        "c003 false true Better",
    ]:
        assert expected in words(response)
    [margin], [(low, high)] = (
        re.findall(pattern, response.text)
        for pattern in (r'"margin" x1="([\d.]+)%', r'"interval" x1="([\d.]+)%" x2="([\d.]+)%')
    )
    assert float(low) < float(margin) < float(high)
    assert "new.csv against old.csv Inconclusive" in words(
        client.get(reverse("comparisons", args=[scope]), {"q": "old"})
    )

    again = client.get(form, {"like": page.rpartition("/")[2]}).context["form"].initial
    assert client.post(form, again).url == page
    assert "| `rule-1` | `ok` |" in client.get(f"{page}/export?format=markdown").text
    assert len(b"".join(client.get(f"{page}/changes").streaming_content).splitlines()) == 5


def test_users_text_stays_text_and_an_erased_case_is_not_listed(api, client, member):
    odd = "<script>x</script>"
    runs = [
        register(
            api, f"case_id,{odd},label,score\n{odd},{n},0,{n}\nb,{n},1,{n}\n".encode(), name=odd
        )
        for n in (1, 0)
    ]
    rules = BETTER | {"id": odd, "metric": odd}, NOT_WORSE | {"metric": "roc_auc"}
    page = reverse("cpn", args=[compared(api, request(*runs, *rules))["comparison_id"]])
    for path in (page, reverse("run", args=[runs[0]["run_id"]])):
        assert odd in words(client.get(path))
        assert odd not in client.get(path).text
    assert f"{odd} 0 1 Worse b 0 1 Better" in words(
        client.get(page, {"metric": "roc_auc", "page": "x"})
    )
    delete(api, "b", "case")
    assert "A deletion has since" in words(client.get(page))
    assert "0 worse, 1 better" in words(client.get(page))


def test_a_viewer_cannot_add_and_an_outsider_sees_nothing(api, client, member, scope):
    run = register(api, suite(3))
    page = reverse("cpn", args=[compared(api, request(run, run, BETTER))["comparison_id"]])
    reading = [
        page,
        f"{page}/changes",
        f"{page}/export?format=json",
        reverse("run", args=[run["run_id"]]),
    ]
    reading += [reverse(name, args=[scope]) for name in ("case-runs", "comparisons")]
    adding = [reverse(f"{name}-new", args=[scope]) for name in ("case-runs", "comparisons")]
    Membership.objects.update(role="viewer")
    assert [client.get(path).status_code for path in reading] == [200] * 6
    assert [client.post(path).status_code for path in adding] == [403] * 2
    member.delete()
    assert {client.get(path).status_code for path in reading + adding} == {404}
